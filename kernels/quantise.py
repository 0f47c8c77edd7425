"""Triton rounding of each token to FP8, in the one pass that also finds its scale."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels import fp8
from hybridmem.kernels.launching import launch
from hybridmem.kernels.reference import FP8, FP8_LARGEST, Quantised
from hybridmem.kernels.tiles import INTERPRETED, ROWS, cdiv, padded, read, row_places, row_warps, write


def fp8_product(x: Tensor, weight: Quantised) -> Tensor:
    return fp8.multiply(x, weight, quantise)


def quantise(matrix: Tensor, factors: Tensor | None = None) -> Quantised:
    tokens, features = matrix.shape
    # The interpreter rounds to FP8 wrongly, so there the kernel writes fp32, and torch rounds it.
    values = matrix.new_empty(matrix.shape, dtype=torch.float32 if INTERPRETED else FP8)
    scales = matrix.new_empty(tokens, dtype=torch.float32)
    tensors = matrix.contiguous(), factors, values, scales
    sizes = tokens, FP8_LARGEST, features, ROWS, padded(features)
    launch(quantise_kernel, (cdiv(tokens, ROWS),), *tensors, *sizes, num_warps=row_warps(features))
    return Quantised(values.to(FP8), scales)


@triton.jit(do_not_specialize=["tokens"])
def quantise_kernel(
    matrix: tl.tensor, factors: tl.tensor,
    values: tl.tensor, scales: tl.tensor,
    tokens: tl.int32, LARGEST: tl.constexpr, FEATURES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns, at, inside = row_places(tokens, FEATURES, ROWS, BLOCK)
    x = read(matrix + at, inside)
    if factors is not None:
        x *= read(factors + columns, columns < FEATURES)
    scale = tl.maximum(tl.max(tl.abs(x), 1)[:, None], 1e-20) / LARGEST
    write(values + at, x * (1 / scale), inside)
    write(scales + rows, scale, rows < tokens)
