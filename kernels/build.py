"""Builds every shipped kernel configuration for sm_90, and prints what each needs as JSON.

It needs no GPU, but a process of its own with TRITON_INTERPRET=0. The real launchers run on tensors that have no
values, with each launch taken over, so what is built here is what they would launch.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.runtime import driver

from hybridmem.kernels import cases, launching, ops
from hybridmem.kernels.cases import Case, Shape
from hybridmem.kernels.launching import Launch

SHARED_LIMIT = 232_448
SHAPES = {
    "smollm2-135m": Shape(9, 3, 64, 576, 1536, 49_152),
    "llama-3.1-8b": Shape(32, 8, 128, 4096, 14_336, 128_256),
    "ttt-e2e-3b": Shape(32, 32, 80, 2560, 6912, 128_256),
}
# All that Triton asks of a driver before it compiles.
_HOPPER = SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
)
_SHOWN = "DIM WIDTH TAIL SINKS BLOCK_Q BLOCK_K SIGN FEATURES RANK VOCABULARY GRADIENT num_warps num_stages"


def build_all(names: Collection[str] = ()) -> list[dict[str, Any]]:
    """Build every kernel at each of `SHAPES` or, given the `names` of some, only their attention."""
    rows = {}
    for name in names or SHAPES:
        shape = SHAPES[name]
        with torch.enable_grad():
            chosen = list(cases.attention(shape, empty) if names else _every_case(shape))
        for launch in (launch for case in chosen for launch in launches(case)):
            built = compile_for_hopper(launch)
            if built.hash not in rows:
                print(f"Built {launch.name} for {name}", file=sys.stderr)
                arguments = dict(zip(launch.kernel.arg_names, launch.arguments, strict=False)) | launch.constants
                settings = {key.lower(): arguments[key] for key in _SHOWN.split() if key in arguments}
                rows[built.hash] = {"name": launch.name, "shape": name, "settings": settings} | resources(built)
    return list(rows.values())


def empty(*sizes: int) -> Tensor:
    return torch.empty(sizes, dtype=torch.bfloat16, device="meta")


def launches(case: Case) -> list[Launch]:
    """List what the Triton back end would launch for a case that was made of `empty` tensors."""
    seen: list[Launch] = []
    with launching.intercepted(seen.append):
        case.prepare(ops.select("triton", torch.device("meta"), torch.bfloat16), empty)()
    return seen


def compile_for_hopper(launch: Launch) -> Any:
    """Compile by the path of a real launch, so that the arguments are specialised in the same way."""
    driver.set_active(_HOPPER)
    return launch.kernel.warmup(*launch.arguments, grid=launch.grid, **launch.constants)


def resources(built: Any) -> dict[str, Any]:
    """Ask the assembler what a compiled kernel uses."""
    ptx = built.asm["ptx"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [get_ptxas(90).path, "-v", "--gpu-name=sm_90a", "kernel.ptx", "-o", "kernel.cubin"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    (registers,) = re.findall(r"Used (\d+) registers", log)
    (spills,) = re.findall(r"(\d+) bytes spill stores", log)
    return {
        "registers": int(registers),
        "spill_bytes": int(spills),
        "shared_bytes": built.metadata.shared,
        "fits": built.metadata.shared <= SHARED_LIMIT,
        "wgmma": "wgmma.mma_async" in ptx,
        "wgmma_serialised": "wgmma.mma_async instructions are serialized" in log,
        "tma": "cp.async.bulk.tensor" in ptx,
    }


def _every_case(shape: Shape) -> Iterator[Case]:
    for group in (cases.attention, cases.decoding, cases.blocks, cases.inner_step):
        yield from group(shape, empty)
    # Until the window has left them behind, attention runs without sinks.
    yield next(cases.attention(shape._replace(sinks=0), empty))


if __name__ == "__main__":
    print(json.dumps(build_all(sys.argv[1:])))
