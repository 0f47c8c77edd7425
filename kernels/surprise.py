"""Triton surprise: both norms of each token and their product, with no fp32 copy of the keys."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels.launching import launch
from hybridmem.kernels.tiles import FLAT_BLOCK, padded, read, refuse_gradient


@triton.jit
def _norm(rows: tl.tensor, FEATURES: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    row = rows + tl.program_id(0).to(tl.int64) * FEATURES
    squares = tl.zeros([BLOCK], tl.float32)
    for first in range(0, FEATURES, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        x = read(row + columns, columns < FEATURES)
        squares += x * x
    return tl.sqrt(tl.sum(squares, 0))


@triton.jit
def surprise_kernel(
    keys: tl.tensor, errors: tl.tensor, output: tl.tensor,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    tl.store(output + tl.program_id(0), _norm(keys, INPUTS, BLOCK) * _norm(errors, OUTPUTS, BLOCK))


def surprise(keys: Tensor, errors: Tensor) -> Tensor:
    refuse_gradient(keys, errors)
    output = keys.new_empty(keys.shape[:-1], dtype=torch.float32)
    sizes = keys.shape[-1], errors.shape[-1], min(2 * FLAT_BLOCK, padded(keys.shape[-1]))
    launch(surprise_kernel, (output.numel(),), keys.contiguous(), errors.contiguous(), output, *sizes)
    return output
