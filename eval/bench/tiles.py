"""Tunes the attention kernels' tiles: times each candidate at a model's shape, and names the best."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from hybridmem.config import Config
from hybridmem.errors import InputError
from hybridmem.eval.bench import kernels
from hybridmem.host import machine
from hybridmem.host.progress import Progress
from hybridmem.kernels import cases, check, launching, ops, tiles, tilings
from hybridmem.kernels.cases import Case
from hybridmem.kernels.launching import Launch
from hybridmem.kernels.tilings import Tiling

# The case that each kernel is timed in.
_CASES = {
    "forward": "attention forward",
    "decode": "attention decode",
    "query_gradient": "attention outer backward",
    "key_value_gradient": "attention outer backward",
    "tangent": "attention second order",
    "second_query": "attention second order",
    "second_key_value": "attention second order",
    "second_own_key_value": "attention second order",
}


def candidates(kernel: str) -> list[Tiling]:
    """List the tilings worth a trial. A program holds 64 rows for each four warps, and the other side streams past."""
    if kernel == "decode":
        return [Tiling(16, *rest) for rest in product((32, 64, 128), (4, 8), (2, 3))]
    chosen = []
    for held, streamed, stages in product((64, 128), (16, 32, 64, 128), (2, 3)):
        sizes = (streamed, held) if "key_value" in kernel else (held, streamed)
        chosen.append(Tiling(*sizes, held // 16, stages))
    return chosen


def tune(
    config: Config,
    device: torch.device,
    dtype: torch.dtype,
    progress: Progress,
    only: Sequence[str] = (),
    keep: Callable[[dict[str, Any]], None] = lambda report: None,
) -> dict[str, Any]:
    """Try each candidate for the kernels in `only`, or for all. `keep` is given the report so far after each row.

    A kernel's `best` is the fastest that spills no registers and gives the shipped tiling's result.
    """
    for name in only:
        if name not in _CASES:
            raise InputError(f"There is no tiled kernel {name!r}. They are: {', '.join(_CASES)}.")
    shape = kernels.shape_of(config)
    random = partial(_random, torch.Generator(device).manual_seed(0), dtype)
    by_name = {case.name: case for case in (*cases.attention(shape, random), *cases.decoding(shape, random))}
    width = max(tiles.padded(shape.dim), 64)
    rows: list[dict[str, Any]] = []
    best: dict[str, dict[str, Any]] = {}
    report = machine.describe(device, dtype) | {"model": config.model, "head_size": width, "rows": rows, "best": best}
    for kernel in only or _CASES:
        case = by_name[_CASES[kernel]]
        wanted, launches = _run(case, kernel, device, dtype)
        if not launches:
            # Hopper has a forward kernel of its own for some head sizes, whose tiles are fixed.
            continue
        shipped = tilings.choose(kernel, width, random(0))
        trials = list(dict.fromkeys([shipped, *candidates(kernel)]))
        for done, tiling in enumerate(trials):
            progress(f"Tuning {kernel}", done, len(trials))
            with tilings.trying(kernel, tiling):
                figures = _trial(case, kernel, wanted, device, dtype)
            row = {"kernel": kernel, "tiling": tuple(tiling), "shipped": tiling == shipped, **figures}
            rows.append(row)
            if "error" not in row and row["microseconds"] < best.get(kernel, {}).get("microseconds", torch.inf):
                best[kernel] = row
            keep(report)
    return report


def _trial(
    case: Case, kernel: str, wanted: Sequence[Tensor], device: torch.device, dtype: torch.dtype
) -> dict[str, Any]:
    try:
        results, launches = _run(case, kernel, device, dtype)
    except Exception as error:  # Most often it needs too much shared memory. Compilers raise many kinds.
        return {"error": str(error).strip().partition("\n")[0]}
    if not check.gap(results, wanted) <= check.tolerance(dtype):
        return {"error": "it gives a wrong result"}
    seconds = kernels.seconds(lambda: [launch.run() for launch in launches], device)
    figures = {"microseconds": 1e6 * seconds, "tflops": sum(launch.flops for launch in launches) / seconds / 1e12}
    # The interpreter compiles nothing, and gives no report.
    if any(getattr(launch.run(), "n_spills", 0) for launch in launches):
        return figures | {"error": "it spills registers"}
    return figures


def _run(case: Case, kernel: str, device: torch.device, dtype: torch.dtype) -> tuple[Sequence[Tensor], list[Launch]]:
    """Run a case, with the same upstream gradients each time. Return its results and the launches of `kernel`."""
    launches = []

    def record(launch: Launch) -> None:
        launch.run()
        if launch.name == kernel:
            launches.append(launch)

    random = partial(_random, torch.Generator(device).manual_seed(1), dtype)
    work = case.prepare(ops.select("triton", device, dtype), random)
    with launching.intercepted(record):
        return work(), launches


def _random(generator: torch.Generator, dtype: torch.dtype, *sizes: int) -> Tensor:
    return torch.randn(sizes, generator=generator, device=generator.device, dtype=dtype)
