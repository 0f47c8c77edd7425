"""Compares a back end with the reference, on shapes that no tile size divides."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from hybridmem.kernels import cases
from hybridmem.kernels.cases import Case, Random, Shape
from hybridmem.kernels.reference import Ops

# The window is long enough for the forward kernel's unmasked loop to run between its two edges. The first row has
# padding, and the second has left its sinks behind.
_SHAPE = Shape(4, 2, 64, 80, 1104, 9001, window=395, chunk=141, block=141, rank=36, starts=(90, 5000))
_FEW_TOKENS = 19


def tolerance(dtype: torch.dtype) -> float:
    return 1e-4 if dtype == torch.float32 else 3e-2


def errors(
    ops: Ops, device: torch.device, dtype: torch.dtype, head_dim: int = 64, uses: Collection[str] = ("serving",)
) -> dict[str, float]:
    """Measure the worst error of each case that has one of these `uses`. See `compare`."""

    def chosen(random: Random) -> Iterator[Case]:
        shape = _SHAPE._replace(dim=head_dim)
        short = shape._replace(chunk=_FEW_TOKENS)
        groups = {cases.attention: shape, cases.decoding: shape, cases.blocks: short, cases.inner_step: short}
        for group, size in groups.items():
            yield from (case for case in group(size, random) if case.use in uses)

    return compare(ops, chosen, device, dtype)


@torch.enable_grad()
def compare(
    ops: Ops, make_cases: Callable[[Random], Iterable[Case]], device: torch.device, dtype: torch.dtype
) -> dict[str, float]:
    """Measure each case's worst error, relative to the largest value of the fp32 reference.

    For a case that must be exact, it is 1 if any entry differs.
    """

    def draw(generator: torch.Generator, working: torch.dtype, *sizes: int) -> Tensor:
        # Both sides get inputs that were rounded to `dtype`, so that only the arithmetic differs.
        return torch.randn(sizes, generator=generator).to(dtype).to(device, working)

    random = partial(draw, torch.Generator().manual_seed(0), dtype)
    wide_random = partial(draw, torch.Generator().manual_seed(0), torch.float32)
    worst = {}
    for case, wide_case in zip(make_cases(random), make_cases(wide_random), strict=True):
        results = case.prepare(ops, random)()
        wanted = wide_case.prepare(Ops(), wide_random)()
        worst[case.name] = float((results[0] != wanted[0]).any()) if case.exact else gap(results, wanted)
    return worst


def gap(results: Sequence[Tensor], wanted: Sequence[Tensor]) -> float:
    """Find the largest difference, each relative to the largest value of its `wanted` tensor. NaN stays NaN."""
    gaps = []
    for result, expected in zip(results, wanted, strict=True):
        if expected.numel():
            gaps.append((result.float() - expected).abs().max() / expected.float().abs().max().clamp_min(1e-30))
    return float(torch.stack(gaps).max())
