"""Everything that needs a GPU, in one run that needs no network: `make gpu-check`.

Each part has a process and a share of the time, so one that fails or hangs costs only itself. A part writes each
row to its own file when it is measured, and keeps those if its time runs out. Triton keeps what it has compiled,
so a part that is run again with --only gets further.
"""

import argparse
import json
import subprocess
import sys
import time
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hybridmem.eval.bench import gpu_table
from hybridmem.host.files import write_atomically

_README_PRESET = "llama-3.1-8b"


class Part(NamedTuple):
    weight: int
    """In sharing out the time."""
    arguments: list[str]
    """To `python -m`."""
    rows: Path
    """Where it keeps what it has measured so far."""


def parts(preset: str, lengths: str, longest: str, out: Path) -> dict[str, Part]:
    def bench(weight: int, command: str, folder: Path, *options: str) -> Part:
        arguments = ["hybridmem", "bench", command, "--json", "--preset", preset, "--out", str(folder), *options]
        return Part(weight, arguments, folder / f"{command}.json")

    # The files are named, since others import packages that a GPU image lacks.
    tests = [str(path) for path in sorted(Path("tests").rglob("test_*.py")) if b"mark.on_gpu" in path.read_bytes()]
    once = "--repeats", "1", "--max-seconds", "300"
    compared = "--lengths", lengths, "--systems=hybrid,full", *once
    sessions = ["--sessions=1,4", "--lengths=32"] if preset == "tiny" else ["--sessions=32", "--lengths=2K"]
    recipe = resources.files("hybridmem.configs") / "recipes" / f"{preset}-8xh100.yaml"
    training = ["--config", str(recipe)] if recipe.is_file() else ["--set", "train.windows=4", "--steps", "1"]
    lifecycle = out / "lifecycle.json"
    return {
        "tests": Part(3, ["pytest", "-v", "-p", "no:cacheprovider", "-m", "on_gpu", *tests], out / "tests.json"),
        "kernels": bench(3, "kernels", out),
        "latency": bench(3, "latency", out, "--dtype", "bf16", *compared),
        "fp8": bench(3, "latency", out / "fp8", "--dtype", "fp8", *compared),
        "long": bench(2, "latency", out / "long", "--dtype", "bf16", "--lengths", longest, "--systems=hybrid", *once),
        "throughput": bench(2, "throughput", out, "--dtype", "bf16", *sessions),
        "training": bench(3, "train", out, *training),
        "lifecycle": Part(2, ["hybridmem.eval.bench.lifecycle", preset, str(lifecycle)], lifecycle),
    }


def run_part(part: Part, limit: float) -> dict[str, Any]:
    """Run a part for at most `limit` seconds, and return what it measured or printed."""
    part.rows.unlink(missing_ok=True)
    began = time.perf_counter()
    command = [sys.executable, "-u", "-m", *part.arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=limit, check=False)
        ok = done.returncode == 0
        output = done.stdout
        errors = done.stderr
    except subprocess.TimeoutExpired as late:
        ok = False
        output = late.stdout or b""
        errors = (late.stderr or b"") + b"\nIt ran out of time."
    result: dict[str, Any] = {"ok": ok, "seconds": round(time.perf_counter() - began), "command": part.arguments}
    if part.rows.exists():
        result["result"] = json.loads(part.rows.read_bytes())
    else:
        result["output"] = output.decode(errors="replace")[-8000:]
    if not ok:
        result["errors"] = errors.decode(errors="replace")[-4000:]
    return result


def main() -> int:
    parser = _parser()
    flags = parser.parse_args()
    every = parts(flags.preset, flags.lengths, flags.longest, flags.out)
    chosen = list(dict.fromkeys(flags.only.split(",") if flags.only else every))
    if not set(chosen) <= set(every):
        parser.error(f"the parts are {', '.join(every)}")
    if not 0 < flags.minutes <= 24 * 60:
        parser.error("--minutes must be more than 0, and at most a day")
    if flags.out.exists() and not flags.out.is_dir():
        parser.error(f"{flags.out} is a file, and --out takes a folder")
    if "tests" in chosen and not Path("tests").is_dir():
        parser.error("the tests are in a checkout, so run this from the top of one")

    file = flags.out / "results.json"
    results = _earlier(file) if flags.only else {}
    end = time.perf_counter() + 60 * flags.minutes
    for at, name in enumerate(chosen):
        print(f"{name}...", end=" ", flush=True)
        # Time that a part does not use goes to those after it.
        share = every[name].weight / sum(every[later].weight for later in chosen[at:])
        result = run_part(every[name], share * (end - time.perf_counter()))
        print(f"{'ok' if result['ok'] else 'FAILED'} in {result['seconds']} s")
        results[name] = result | {"preset": flags.preset, "on_gpu": torch.cuda.is_available()}
        write_atomically(file, json.dumps(results, indent=2).encode(), private=False)
    _report({name: result for name, result in results.items() if result.get("preset") == flags.preset}, flags)
    return 0 if all(results[name]["ok"] for name in chosen) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default=_README_PRESET)
    parser.add_argument("--lengths", default="32K,128K", help="at which to compare with full attention")
    parser.add_argument("--longest", default="2M", help="at which to time the hybrid alone")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="a folder for the results")
    parser.add_argument("--only", help="some of the parts, separated by commas")
    parser.add_argument("--minutes", type=float, default=30, help="at most, for all the chosen parts together")
    return parser


def _earlier(path: Path) -> dict[str, Any]:
    """Read the results that parts which are run singly add to."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _report(results: dict[str, Any], flags: argparse.Namespace) -> None:
    """Write the table. Only the 8B's, from a GPU on which the tests passed, goes into the README."""
    table = gpu_table.render(results)
    write_atomically(flags.out / "table.md", table.encode(), private=False)
    print(f"\n{table}\nWrote results.json and table.md in {flags.out}.")
    readme = Path("README.md")
    if flags.preset != _README_PRESET or not gpu_table.publishable(results) or not readme.exists():
        print(f"README.md is unchanged: its table is for {_README_PRESET}, on a GPU on which the tests pass.")
        return
    updated = gpu_table.insert(readme.read_text(encoding="utf-8"), table)
    if updated is None:
        print(f"README.md is unchanged: it has no {gpu_table.BEGIN} followed by {gpu_table.END}.")
        return
    readme.write_text(updated, encoding="utf-8")
    print("Wrote the table into README.md.")


if __name__ == "__main__":
    sys.exit(main())
