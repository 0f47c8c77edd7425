"""Products with 8-bit weights on a CPU.

`quantise` rounds the weights alone, which suits a few rows. `pack` rounds the inputs too, and suits any number.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem.kernels.rounded import Product, straight_through

FEW_ROWS = 2
"""For `quantise`, each row costs a pass over the weights. With more rows, `halve` is the faster."""
# Outputs that share a scale. Wide is fast, as long as their sums fit in the registers.
_WIDEST = 192 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 128
_FBGEMM = "fbgemm" in torch.backends.quantized.supported_engines
# AVX2 adds pairs of products in 16 bits, which overflow unless the inputs keep to 7.
_INPUT_LEVELS = 63
_MIXED_FEATURES = 64
# This many weights fit in a core's cache while they are rounded.
_TILE = 1 << 16
# Packing a taller matrix at once is slower, and takes three times its size in memory.
_PACKED_ROWS = 2816


class Rounded(NamedTuple):
    values: Tensor
    scales: Tensor
    """One for each row."""


def by_columns(weight: Tensor) -> Product:
    """Multiply on x86, as a weighted sum of the matrix's columns, which is what an embedding bag computes.

    FBGEMM's 8-bit bag is twice as fast as PyTorch's own 8-bit product there. Each slice of the outputs is a bag, and
    threads share the bags.
    """
    outputs, inputs = weight.shape
    width = next(size for size in range(_WIDEST, 0, -16) if outputs % size == 0)
    slices = outputs // width
    bag = torch.ops.quantized.embedding_bag_byte_rowwise_offsets.default
    table = torch.ops.quantized.embedding_bag_byte_prepack(weight.unflatten(0, (-1, width)).mT.reshape(-1, width))

    def product(x: Tensor) -> Tensor:
        rows = x.numel() // inputs
        sums = bag(
            table, *_bags(slices, rows, inputs), False, 0, False, torch.cat([x] * slices).reshape(-1), None, True
        )
        return (sums if rows == 1 else sums.view(slices, rows, -1).transpose(0, 1)).reshape(*x.shape[:-1], -1)

    return product


@lru_cache(maxsize=64)
def _bags(slices: int, rows: int, inputs: int) -> tuple[Tensor, Tensor]:
    """Index the bags. A slice's rows follow each other, so that all but the first find it in the cache."""
    indices = torch.arange(slices * inputs, dtype=torch.int32).view(slices, 1, inputs).expand(-1, rows, -1).flatten()
    return indices, torch.arange(0, len(indices) + 1, inputs, dtype=torch.int32)


def by_rows(weight: Tensor) -> Product:
    """Multiply on Arm, where PyTorch's own 8-bit product has a NEON kernel. Each output has a scale."""
    return partial(_row_product, _round_rows(weight, mixed=False))


def _row_product(weight: Rounded, x: Tensor) -> Tensor:
    return torch._weight_int8pack_mm(x.reshape(-1, x.shape[-1]).contiguous(), *weight).view(*x.shape[:-1], -1)


def fits(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and all(size % 16 == 0 for size in weight.shape[-2:])


def quantise(weight: Tensor) -> Product:
    return (by_columns if _FBGEMM else by_rows)(weight)


def halve(weight: Tensor) -> Product:
    """Return the product with a matrix in 16 bits. FBGEMM reads that once for all rows, and adds in fp32."""
    if not _FBGEMM:
        return quantise(weight)
    packed = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), None)
    multiply = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda x: multiply(x, packed)


def round_mixed(weight: Tensor) -> Rounded:
    """Round a matrix for `pack`.

    A few of a Llama's activations are huge, and would round the others to nothing. So inputs and weights are both
    multiplied by a Hadamard matrix, which spreads an outlier over many features and leaves their product as it was.
    """
    return _round_rows(weight, mixed=True)


def pack(weight: Rounded, transposed: Callable[[], Rounded]) -> Product:
    """Return the product with a matrix from `round_mixed`. Only a gradient asks for its transpose."""
    return straight_through(_packed_product(weight), lambda: _packed_product(transposed()))


def _packed_product(weight: Rounded) -> Product:
    if not _FBGEMM:
        return lambda x: _row_product(weight, _mix(x))
    # PyTorch deprecates quantised tensors, but has no other way into FBGEMM. oneDNN decodes at a third of its speed.
    warnings.filterwarnings("ignore", "torch.quantize_per_tensor, ")
    slices = []
    for values, scales in zip(weight.values.split(_PACKED_ROWS), weight.scales.split(_PACKED_ROWS), strict=True):
        zeros = torch.zeros(len(scales), dtype=torch.long)
        quantised = torch._make_per_channel_quantized_tensor(values, scales.double(), zeros, 0)
        slices.append(torch.ops.quantized.linear_prepack(quantised))
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def product(x: Tensor) -> Tensor:
        # Each token has its own scale, so that the rows of a batch do not affect each other.
        x = _mix(x)
        peaks = x.abs().amax(-1, keepdim=True).clamp_min_(1e-30)
        x.div_(peaks)
        outputs = [multiply(x, 1 / _INPUT_LEVELS, _INPUT_LEVELS + 1, packed) for packed in slices]
        return (outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)).mul_(peaks)

    return product


def _round_rows(weight: Tensor, mixed: bool) -> Rounded:
    """Return a matrix in 8 bits and the scale of each row, without ever holding all of it in fp32."""
    rounded = torch.empty(weight.shape, dtype=torch.int8)
    scales = torch.empty(len(weight))
    rows = max(_TILE // weight.shape[1], 32)
    tiles = zip(weight.split(rows), rounded.split(rows), scales.split(rows), strict=True)
    for tile, rounded_tile, tile_scales in tiles:
        wide = tile.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        if mixed:
            wide = _mix(wide)
        tile_scales.copy_(wide.abs().amax(1).clamp_min_(1e-30) / 127)
        rounded_tile.copy_(wide.div_(tile_scales[:, None]).round_())
    return Rounded(rounded, scales)


def _mix(x: Tensor) -> Tensor:
    size = math.gcd(x.shape[-1], _MIXED_FEATURES)
    return (x.reshape(-1, size) @ _hadamard(size)).view(x.shape)


@cache
def _hadamard(size: int) -> Tensor:
    """Build an orthogonal matrix whose entries are all of one size. `size` is a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix / math.sqrt(size)
