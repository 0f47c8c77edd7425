"""Triton attention for one new token a row. Each row has a ring of keys and values of its own, found by its address.

So rows join and leave a batch with no copying, and one CUDA graph serves any rows. A group's query heads form one
tile, so its keys are read once. A ring is split between programs to fill the GPU, and a second kernel joins their
partial softmaxes. The time goes on reading keys, to which padding adds nothing, so a head stays in one part.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels import tilings
from hybridmem.kernels.launching import launch
from hybridmem.kernels.reference import Rings, Rotation
from hybridmem.kernels.tiles import (
    INTERPRETED,
    LOG2_E,
    NO_SCORE,
    absorb,
    at_address,
    dot,
    load,
    padded,
    read,
    refuse_gradient,
    store,
    write,
)

_MOST_SPLITS = 32
# Enough programs to fill an H100 a few times over. The interpreter pays for each.
_PROGRAMS = 8 if INTERPRETED else 512


def decode_attention(
    query: Tensor, key: Tensor, value: Tensor, rings: Rings, layer: int, rotation: Rotation | None
) -> Tensor:
    refuse_gradient(query, key, value)
    batch, heads, _, dim = query.shape
    kv_heads = key.shape[1]
    group = heads // kv_heads
    # They are usually slices of one joined product, which are read where they lie.
    token = [part if part[0].is_contiguous() else part.contiguous() for part in (query, key, value)]
    angles = [None, None] if rotation is None else [part.contiguous() for part in rotation]
    tiling = tilings.choose("decode", padded(dim), query)
    splits = min(max(_PROGRAMS // (batch * kv_heads), 2), _MOST_SPLITS)
    partials = query.new_empty(batch * heads * splits, dim, dtype=torch.float32)
    lses = partials.new_empty(len(partials))
    launch(
        decode_kernel,
        (batch, kv_heads, splits),
        *token,
        *(part.stride(0) for part in token),
        *angles,
        rings.table,
        rings.table.stride(0),
        partials,
        lses,
        layer,
        flops=4 * heads * dim * sum(filled for _, filled in rings.places),
        GROUP=group,
        DIM=dim,
        WIDTH=padded(dim),
        SCALE=dim**-0.5,
        BLOCK_Q=padded(group),
        BLOCK_K=tiling.keys,
        num_warps=tiling.warps,
        num_stages=tiling.stages,
    )
    output = query.new_empty(query.shape)
    launch(join_kernel, (batch * heads,), partials, lses, output, splits, group, dim, padded(dim), _MOST_SPLITS)
    return output


@triton.jit
def _rotated(
    heads: tl.tensor, inside: tl.tensor, cos: tl.tensor, sin: tl.tensor, DIM: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    """Read the heads that begin at `heads`, turned by this program's row of `cos` and `sin` if there are any."""
    features = tl.arange(0, WIDTH)[None, :]
    x = read(heads + features, inside)
    if cos is not None:
        partner = read(heads + (features + DIM // 2) % DIM, inside)
        angles = tl.program_id(0) * DIM + features
        x = x * read(cos + angles, features < DIM) + partner * read(sin + angles, features < DIM)
    return x


@triton.jit(do_not_specialize=["table_stride", "layer"])
def decode_kernel(
    query: tl.tensor, key: tl.tensor, value: tl.tensor,
    query_stride: tl.int64, key_stride: tl.int64, value_stride: tl.int64,
    cos: tl.tensor, sin: tl.tensor, table: tl.tensor, table_stride: tl.int32,
    partials: tl.tensor, lses: tl.tensor, layer: tl.int32,
    GROUP: tl.constexpr, DIM: tl.constexpr, WIDTH: tl.constexpr,
    SCALE: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    kv_head = tl.program_id(1)
    kv_heads = tl.num_programs(1)
    split = tl.program_id(2)
    entry = table + row * table_stride
    slots = tl.load(entry + 1)
    slot = tl.load(entry + 2).to(tl.int32)
    filled = tl.load(entry + 3).to(tl.int32)
    keys = at_address(tl.load(entry), query) + (2 * layer * kv_heads + kv_head) * slots * DIM
    values = keys + kv_heads * slots * DIM

    members = tl.arange(0, BLOCK_Q)
    features = tl.arange(0, WIDTH)[None, :]
    heads = query + row * query_stride + (kv_head * GROUP + members[:, None]) * DIM
    q = _rotated(heads, (members[:, None] < GROUP) & (features < DIM), cos, sin, DIM, WIDTH)
    m_i = tl.full([BLOCK_Q], NO_SCORE, tl.float32)
    l_i = tl.zeros([BLOCK_Q], tl.float32)
    acc = (tl.zeros([BLOCK_Q, WIDTH], tl.float32),)
    if split == 0:
        # The new token is taken from the registers. No program uses its slot, so writing that is no race.
        new_key = _rotated(key + row * key_stride + kv_head * DIM, features < DIM, cos, sin, DIM, WIDTH)
        new_value = read(value + row * value_stride + kv_head * DIM + features, features < DIM)
        written = features < tl.where(filled > 0, DIM, 0)
        write(keys + slot * DIM + features, new_key, written)
        write(values + slot * DIM + features, new_value, written)
        m_i = tl.sum(q * new_key, 1) * (SCALE * LOG2_E)
        l_i += 1.0
        acc = (acc[0] + new_value,)

    # Keys are stored rotated, so their order in the ring does not matter.
    q = q.to(query.dtype.element_ty)
    span = tl.cdiv(tl.cdiv(filled, BLOCK_K), tl.num_programs(2)) * BLOCK_K
    for column in range(split * span, tl.minimum((split + 1) * span, filled), BLOCK_K):
        columns = column + tl.arange(0, BLOCK_K)
        columns = tl.where(columns == slot, filled, columns)
        k = load(keys, columns, filled, DIM, WIDTH)
        v = load(values, columns, filled, DIM, WIDTH)
        s = tl.where(columns[None, :] < filled, dot(q, k.T), float("-inf"))
        m_i, l_i, acc = absorb(s, (v,), SCALE * LOG2_E, m_i, l_i, acc)

    # A split may lie past all that a short row has filled.
    l_i = tl.maximum(l_i, 1e-30)
    part = ((row * kv_heads + kv_head) * tl.num_programs(2) + split) * GROUP
    store(partials + part * DIM, acc[0] / l_i[:, None], members, GROUP, DIM, WIDTH)
    tl.store(lses + part + members, m_i + tl.log2(l_i), mask=members < GROUP)


@triton.jit(do_not_specialize=["splits"])
def join_kernel(
    partials: tl.tensor, lses: tl.tensor, output: tl.tensor,
    splits: tl.int32, GROUP: tl.constexpr, DIM: tl.constexpr, WIDTH: tl.constexpr, BLOCK_S: tl.constexpr,
) -> None:  # fmt: skip
    head = tl.program_id(0).to(tl.int64)
    split = tl.arange(0, BLOCK_S)
    slots = (head // GROUP * splits + split) * GROUP + head % GROUP
    columns = tl.arange(0, WIDTH)
    lse = tl.load(lses + slots, mask=split < splits, other=float("-inf"))
    inside = (split[:, None] < splits) & (columns[None, :] < DIM)
    parts = tl.load(partials + slots[:, None] * DIM + columns[None, :], mask=inside, other=0.0)
    weights = tl.exp2(lse - tl.max(lse, 0))
    joined = tl.sum(parts * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(output + head * DIM + columns, joined.to(output.dtype.element_ty), mask=columns < DIM)
