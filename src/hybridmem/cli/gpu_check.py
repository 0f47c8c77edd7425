"""Everything that needs a GPU, in one run that needs no network: `make gpu-check`.

Each part has a process and a share of the time, so one that fails or hangs costs only itself. A part writes each
row to its own file when it is measured, and keeps those if its time runs out. Triton keeps what it has compiled,
so a part that is run again with --only gets further.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from hybridmem import texts
from hybridmem.host.files import write_atomically

_TESTS = ("tests/kernels/test_kernels.py", "tests/model/test_decode.py")


def _parts(preset: str, lengths: str, out: Path) -> dict[str, tuple[int, list[str]]]:
    """Each one's weight in sharing out the time, and its arguments to `python -m`."""
    shared = ["--preset", preset, "--out", str(out)]
    latency = ["--lengths", lengths, "--repeats", "1", "--max-seconds", "40"]
    return {
        "tests": (90, ["pytest", "-v", "-p", "no:cacheprovider", "-m", "on_gpu", *_TESTS]),
        "kernels": (70, ["hybridmem", "bench", "kernels", "--json", *shared]),
        "latency": (150, ["hybridmem", "bench", "latency", "--json", *shared, *latency]),
        "lifecycle": (70, ["hybridmem.cli.gpu_check", *shared, "--part", "lifecycle"]),
        "training": (95, ["hybridmem.cli.gpu_check", *shared, "--part", "training"]),
    }


def run_part(limit: float, arguments: list[str], rows: Path) -> dict[str, Any]:
    """`rows` is where the part keeps what it has measured so far."""
    rows.unlink(missing_ok=True)
    began, command = time.perf_counter(), [sys.executable, "-u", "-m", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=limit, check=False)
        status, output, errors = done.returncode, done.stdout, done.stderr
    except subprocess.TimeoutExpired as late:
        status, output, errors = None, late.stdout or b"", (late.stderr or b"") + b"\nIt ran out of time."
    result: dict[str, Any] = {"ok": status == 0, "seconds": round(time.perf_counter() - began), "command": arguments}
    if rows.exists():
        result["result"] = json.loads(rows.read_bytes())
    else:
        result["output"] = output.decode(errors="replace")[-8000:]
    return result if result["ok"] else result | {"errors": errors.decode(errors="replace")[-4000:]}


def _write(path: Path, result: object) -> None:
    write_atomically(path, json.dumps(result, indent=2).encode())


def _earlier(path: Path) -> dict[str, Any]:
    """Parts that are run singly add to the results of the others."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _filler(length: int) -> str:
    """A token is a byte with random weights."""
    prose = "\n\n".join(texts.load("generic")["audit"])
    return (prose * (1 + length // len(prose)))[:length]


def _lifecycle(preset: str, keep: Callable[[dict[str, Any]], None] = lambda result: None) -> dict[str, Any]:
    """Learn, sleep and ask at the preset's shape. Its weights are random, so only time and memory mean anything."""
    import torch

    from hybridmem.agent.hosted import HostedAgent
    from hybridmem.config import from_preset, override
    from hybridmem.eval.bench import latency
    from hybridmem.host import machine
    from hybridmem.host.progress import silent
    from hybridmem.model.loading import choose_device
    from hybridmem.records import Episode, Turn

    config, (device, dtype) = latency.with_random_weights(from_preset(preset)), choose_device("auto")
    settings = {
        "sleep.budget": 2,
        "sleep.min_surprise": 0,
        "sleep.max_harm": 99,
    } | {f"notes.{key}": value for key, value in asdict(from_preset("tiny").notes).items()}
    result = machine.describe(device, dtype) | {"model": config.model, "settings": settings}
    with tempfile.TemporaryDirectory() as scratch:
        # Short turns and no file, since the image has neither the helper models nor the readers' libraries.
        words = " ".join(re.findall(r"\w+", _filler(max(2 * config.window, 200))))
        chat = Episode("chat", tuple(Turn("user", line) for line in textwrap.wrap(words, 60)))
        config = override(config, settings)
        agent = HostedAgent.without_memory(config, "auto", "auto", silent).beside(Path(scratch, "memory"), config)
        stages: dict[str, Callable[[], Any]] = {
            "learn": lambda: agent.learn_episodes([chat]).episodes[0],
            "sleep": lambda: agent.sleep().audit,
            "ask": lambda: agent.ask("What does a lock do?", max_tokens=32),
        }
        for name, stage in stages.items():
            if device.type == "cuda":
                torch.cuda.reset_peak_memory_stats(device)
            began, outcome = machine.clock(device), stage()
            figures = {"seconds": machine.clock(device) - began, "peak_memory_bytes": machine.peak_bytes(device)}
            result[name] = figures | asdict(outcome)
            keep(result)
    return result


def _training(preset: str) -> dict[str, Any] | None:
    """One meta-training step of the recipe for 8 GPUs, at the preset's shape. Compare its peak with `--dry-run`."""
    from hybridmem.config import from_preset, override, read_settings
    from hybridmem.eval.bench import latency
    from hybridmem.host.progress import silent
    from hybridmem.train.meta import data, loop

    recipe = read_settings(Path(str(resources.files("hybridmem.configs")), "recipes", "llama-3.1-8b-8xh100.yaml"))
    config = latency.with_random_weights(from_preset(preset))
    config = override(config, {"train": recipe["train"], "train.validation": 0, "train.boundaries": 0})
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "book.txt").write_text(_filler(data.sequence_length(config) + 2))
        return loop.train(loop.Job(config, [str(Path(scratch, "book.txt"))], Path(scratch, "run"), steps=1), silent)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="llama-3.1-8b")
    parser.add_argument("--lengths", default="32K,128K")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="a folder for the results")
    parser.add_argument("--only", help="some of the parts, separated by commas")
    parser.add_argument("--minutes", type=float, default=7.5, help="for all the chosen parts together")
    parser.add_argument("--part", choices=["lifecycle", "training"], help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.part:
        keep = partial(_write, flags.out / f"{flags.part}.json")
        keep(_lifecycle(flags.preset, keep) if flags.part == "lifecycle" else _training(flags.preset))
        return 0
    parts, file = _parts(flags.preset, flags.lengths, flags.out), flags.out / "results.json"
    chosen = list(dict.fromkeys(flags.only.split(",") if flags.only else parts))
    if not set(chosen) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if not 0 < flags.minutes <= 24 * 60:
        parser.error("--minutes must be more than 0, and at most a day")
    if flags.out.exists() and not flags.out.is_dir():
        parser.error(f"{flags.out} is a file, and --out takes a folder")
    results, end = _earlier(file) if flags.only else {}, time.perf_counter() + 60 * flags.minutes
    for at, name in enumerate(chosen):
        print(f"{name}...", end=" ", flush=True)
        # Time that a part does not use goes to those after it.
        share = parts[name][0] / sum(parts[later][0] for later in chosen[at:])
        results[name] = run_part(share * (end - time.perf_counter()), parts[name][1], flags.out / f"{name}.json")
        print(f"{'ok' if results[name]['ok'] else 'FAILED'} in {results[name]['seconds']} s")
        _write(file, results)
    print(f"Wrote {file}")
    return 0 if all(results[name]["ok"] for name in chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
