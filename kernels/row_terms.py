"""Triton products of one token a row with that row's own matrices, which are found by their addresses.

Each matrix is read once for one vector, so the time goes on memory, and tensor cores would not help.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels.launching import launch
from hybridmem.kernels.reference import RANK_MULTIPLE, TERMS, RowTerms
from hybridmem.kernels.tiles import INTERPRETED, at_address, cdiv, read, refuse_gradient, write

_OUTPUTS = 128 if INTERPRETED else 16
_INPUTS = 256
# They share a term's rank between them, however large it is.
_SHRINKERS = 1 if INTERPRETED else 128


def row_terms(x: Tensor, terms: RowTerms) -> Tensor:
    refuse_gradient(x)
    rows, _, inputs = x.shape
    x = x.contiguous()
    shrunk = x.new_empty(rows, TERMS, inputs)
    output = x.new_empty(rows, 1, terms.outputs)
    table = terms.table, terms.table.stride(0)
    sizes: dict[str, Any] = {"INPUTS": inputs, "TERMS": TERMS, "BLOCK_OUT": _OUTPUTS, "BLOCK_IN": _INPUTS}
    launch(shrink_kernel, (_SHRINKERS, TERMS, rows), x, shrunk, *table, **sizes)
    grid = cdiv(terms.outputs, _OUTPUTS), rows
    multiple = 1 if inputs % RANK_MULTIPLE else RANK_MULTIPLE
    launch(expand_kernel, grid, x, shrunk, output, *table, OUTPUTS=terms.outputs, MULTIPLE=multiple, **sizes)
    return output


@triton.jit
def _product(
    matrix: tl.tensor, vector: tl.tensor, rows: tl.tensor, height: tl.tensor, width: tl.tensor,
    BLOCK_OUT: tl.constexpr, BLOCK_IN: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Multiply these rows of a contiguous [height, width] matrix by a vector."""
    sums = tl.zeros([BLOCK_OUT, BLOCK_IN], tl.float32)
    for first in range(0, width, BLOCK_IN):
        columns = first + tl.arange(0, BLOCK_IN)[None, :]
        tile = read(matrix + rows[:, None] * width + columns, (rows[:, None] < height) & (columns < width))
        sums += tile * read(vector + columns, columns < width)
    return tl.sum(sums, 1)


@triton.jit(do_not_specialize=["table_stride"])
def shrink_kernel(
    x: tl.tensor, shrunk: tl.tensor, table: tl.tensor, table_stride: tl.int32,
    INPUTS: tl.constexpr, TERMS: tl.constexpr, BLOCK_OUT: tl.constexpr, BLOCK_IN: tl.constexpr,
) -> None:  # fmt: skip
    term = tl.program_id(1)
    row = tl.program_id(2)
    entry = table + row * table_stride + 3 * term
    a = tl.load(entry)
    rank = tl.where(a == 0, 0, tl.load(entry + 2)).to(tl.int32)
    for first in range(tl.program_id(0) * BLOCK_OUT, rank, tl.num_programs(0) * BLOCK_OUT):
        ranks = first + tl.arange(0, BLOCK_OUT)
        result = _product(at_address(a, x), x + row * INPUTS, ranks, rank, INPUTS, BLOCK_OUT, BLOCK_IN)
        write(shrunk + (row * TERMS + term) * INPUTS + ranks, result, ranks < rank)


@triton.jit(do_not_specialize=["table_stride"])
def expand_kernel(
    x: tl.tensor, shrunk: tl.tensor, output: tl.tensor, table: tl.tensor, table_stride: tl.int32,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, TERMS: tl.constexpr, MULTIPLE: tl.constexpr,
    BLOCK_OUT: tl.constexpr, BLOCK_IN: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(1)
    outputs = tl.program_id(0) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    total = tl.zeros([BLOCK_OUT], tl.float32)
    for term in tl.static_range(TERMS):
        entry = table + row * table_stride + 3 * term
        vector = shrunk + (row * TERMS + term) * INPUTS
        if tl.load(entry) == 0:
            vector = x + row * INPUTS
        width = tl.multiple_of(tl.load(entry + 2).to(tl.int32), MULTIPLE)
        total += _product(at_address(tl.load(entry + 1), x), vector, outputs, OUTPUTS, width, BLOCK_OUT, BLOCK_IN)
    write(output + row * OUTPUTS + outputs, total, outputs < OUTPUTS)
