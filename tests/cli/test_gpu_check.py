"""`make gpu-check`: its runner, its table, and each of its parts with only a GPU image's packages."""

import json
import os
import subprocess
import venv
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from hybridmem.cli import gpu_check
from hybridmem.cli.gpu_check import Part
from hybridmem.eval.bench import gpu_table

ROOT = Path(__file__).parents[2]
IMAGE = "torch triton transformers peft safetensors typer rich pyyaml matplotlib pytest hypothesis"
PARTS = ["tests", "kernels", "latency", "fp8", "long", "throughput", "training", "lifecycle"]
# Importing torch takes longer than any part does on `tiny`, so each part, and each of its trials, is forked.
FORKING = """
import builtins, os, runpy, subprocess, sys, tempfile, traceback
import hybridmem.kernels.ops
import matplotlib.figure, torch._dynamo
from transformers import AutoTokenizer, LlamaForCausalLM
from hybridmem.cli import gpu_check

# The newest typer brings pydantic with it. The image's does not, so the project itself may not use it.
def guarded(name, scope=None, *arguments, load=builtins.__import__, **options):
    assert not (name.startswith("pydantic") and (scope or {}).get("__name__", "").startswith("hybridmem")), name
    return load(name, scope, *arguments, **options)

builtins.__import__ = guarded
spawn = subprocess.run

def fork(command, text=False, **options):
    if command[0] != sys.executable:
        return spawn(command, text=text, **options)
    streams = [tempfile.TemporaryFile("w+" if text else "w+b") for _ in range(2)]
    sys.stdout.flush()
    child = os.fork()
    if not child:
        os.dup2(streams[0].fileno(), 1)
        os.dup2(streams[1].fileno(), 2)
        sys.argv = command[command.index("-m") + 1 :]
        status = 0
        try:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        except SystemExit as stopped:
            status = int(stopped.code or 0)
        except BaseException:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for stream in streams:
        stream.seek(0)
    return subprocess.CompletedProcess(command, status, *(stream.read() for stream in streams))

subprocess.run = fork
sys.exit(gpu_check.main())
"""


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """A virtual environment that holds links to the image's packages and to those that they require, and no more."""
    folder = tmp_path_factory.mktemp("image")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    waiting = [Requirement(name) for name in IMAGE.split()]
    seen = set()
    while waiting:
        wanted = waiting.pop()
        if str(wanted) in seen:
            continue
        seen.add(str(wanted))
        package = metadata.distribution(wanted.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(package.locate_file(top))
        for need in map(Requirement, package.requires or []):
            if need.marker is None or any(need.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(need)
    python = folder / "bin/python"
    for missing in ("bs4", "deepspeed", "sentencex"):
        assert subprocess.run([python, "-c", f"import {missing}"], capture_output=True).returncode
    return python


@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_every_part_runs_on_tiny_with_only_the_image_s_packages(bare_python, tmp_path, quick):
    arguments = ["--preset=tiny", "--lengths=32", "--longest=64", "--minutes=120", f"--out={tmp_path}"]
    environment = os.environ | {"PYTHONPATH": "src", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    # The suite has run the kernels in the interpreter already. Here, what matters is what the tests import.
    environment["PYTEST_ADDOPTS"] = "-k 'not (slow or triton or whole_meta or self_check)'"
    if quick:
        command = [bare_python, "-c", FORKING, *arguments]
    else:
        command = ["make", "gpu-check", f"PYTHON={bare_python}", f"ARGS={' '.join(arguments)}"]
    readme = (ROOT / "README.md").read_bytes()
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (tmp_path / "results.json").exists(), done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    for name, result in results.items():
        assert result["ok"], f"{name}: {result.get('output', '')}{result['errors']}"
    assert done.returncode == 0, done.stderr
    assert list(results) == PARTS
    assert "tests/kernels/test_fused.py" in results["tests"]["command"]
    assert all("rate" in row for row in results["kernels"]["result"]["kernels"])
    assert results["fp8"]["result"]["precision"] == "fp8"
    assert results["training"]["result"]["rows"][0]["tokens_per_s"] > 0
    assert {"learn", "sleep", "ask"} < set(results["lifecycle"]["result"])
    latency = [line for line in (tmp_path / "table.md").read_text().splitlines() if line.endswith("x |")]
    assert len(latency) >= 7
    assert (ROOT / "README.md").read_bytes() == readme


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tests").mkdir()

    def main(*arguments):
        monkeypatch.setattr("sys.argv", ["gpu_check", "--out", str(tmp_path), *arguments])
        return gpu_check.main()

    return main


def report(**rows):
    return {"model": "random:8b", "device": "H100", "versions": {"torch": "2.11", "triton": "3.6"}, **rows}


def test_a_part_that_fails_or_hangs_keeps_its_rows_and_does_not_stop_the_others(check, tmp_path, monkeypatch):
    hang = f"import pathlib, time; pathlib.Path('hangs.json').write_text({json.dumps(report())!r}); time.sleep(999)"
    parts = {
        "crashes": Part(1, ["json.tool", "no-such-file"], tmp_path / "crashes.json"),
        "hangs": Part(1, ["timeit", hang], tmp_path / "hangs.json"),
        "works": Part(40, ["this"], tmp_path / "works.json"),
    }
    monkeypatch.setattr(gpu_check, "parts", lambda *_: parts)
    assert check("--minutes=2") == 1
    results = json.loads((tmp_path / "results.json").read_text())
    assert {name: result["ok"] for name, result in results.items()} == {"crashes": False, "hangs": False, "works": True}
    assert results["hangs"]["result"] == report()
    assert check("--only=works") == 0
    assert json.loads((tmp_path / "results.json").read_text())["hangs"] == results["hangs"]
    assert "failed or ran out of time: crashes, hangs." in (tmp_path / "table.md").read_text()


def timed(system, length, prefill, decode, measured=True):
    figures = {"prefill_tokens_per_s": prefill, "decode_ms_per_token": decode}
    return {"system": system, "length": length, "measured": measured} | figures


MADE_UP = {
    "latency": report(rows=[timed("hybrid", 1 << 17, 2000, 5), timed("full", 1 << 17, 1000, 15)]),
    "fp8": report(rows=[timed("hybrid", 1 << 17, 3000, 4), timed("full", 1 << 17, 1500, 8, measured=False)]),
    "long": report(rows=[timed("hybrid", 1 << 21, 1900, 5)]),
    "training": report(rows=[{"backend": "triton", "tokens_per_s": 900}, {"backend": "sdpa", "tokens_per_s": 200}]),
    "kernels": report(
        kernels=[
            {"name": "attention forward", "implementation": name, **figure}
            for name, figure in {"triton": {"rate": 400}, "sdpa": {"rate": 100}, "flash": {"rate": 500}}.items()
        ]
    ),
    "throughput": report(
        rows=[
            {"system": "engine", "sessions": 8, "length": 2048, "tokens_per_s": 700},
            {"system": "engine", "sessions": 32, "length": 2048, "tokens_per_s": 1500},
            {"system": "transformers", "sessions": 32, "length": 2048, "tokens_per_s": 1000},
        ]
    ),
}


def test_the_table_compares_like_with_like_and_takes_no_projection():
    table = gpu_table.render({name: {"ok": True, "result": result} for name, result in MADE_UP.items()})
    assert table.splitlines()[4:] == [
        "| Prefill at 128K, bf16, tokens a second | 2,000 | full attention, bf16 | 1,000 | 2.00x |",
        "| Prefill at 128K, FP8, tokens a second | 3,000 | full attention, FP8 | not measured |  |",
        "| Prefill at 128K, FP8, tokens a second | 3,000 | full attention, bf16 | 1,000 | 3.00x |",
        "| Prefill at 2M, bf16, tokens a second | 1,900 | ours at 128K | 2,000 | 0.95x |",
        "| Decoding at 128K, bf16, ms a token | 5 | full attention, bf16 | 15 | 3.00x |",
        "| Decoding at 128K, FP8, ms a token | 4 | full attention, FP8 | not measured |  |",
        "| Decoding at 2M, bf16, ms a token | 5 | ours at 128K | 5 | 1.00x |",
        "| Attention forward, TFLOP/s | 400 | flash | 500 | 0.80x |",
        "| Meta-training, tokens a second | 900 | sdpa | 200 | 4.50x |",
        "| 32 sessions of 2K, tokens a second | 1,500 | transformers | 1,000 | 1.50x |",
    ]


@pytest.mark.parametrize(
    ("gpu", "passing", "preset", "written"),
    [
        (True, True, "llama-3.1-8b", True),
        (False, True, "llama-3.1-8b", False),
        (True, False, "llama-3.1-8b", False),
        (True, True, "tiny", False),
    ],
)
def test_only_the_8b_on_a_gpu_that_passes_enters_the_readme(check, monkeypatch, gpu, passing, preset, written):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    measured = {"ok": True, "seconds": 1, "result": MADE_UP["latency"]}
    outcomes = iter([{"ok": passing, "seconds": 1}, measured])
    monkeypatch.setattr(gpu_check, "run_part", lambda *_: next(outcomes))
    Path("README.md").write_text(f"Before.\n{gpu_table.BEGIN}\nOld.\n{gpu_table.END}\nAfter.\n")
    check("--only=tests,latency", f"--preset={preset}")
    between = Path("table.md").read_text() if written else "Old.\n"
    assert Path("README.md").read_text() == f"Before.\n{gpu_table.BEGIN}\n{between}{gpu_table.END}\nAfter.\n"
