"""Tile-sized pieces that the Triton kernels share. Attention scores are in base 2 throughout, for `exp2`."""

# A tile's tuple grows by a part where the compiler knows that there is one.
# mypy: disable-error-code="assignment"

import torch
import triton
import triton.language as tl
from triton import JITFunction

# Triton's own library is decorated at import, so it tells which mode this process is in.
INTERPRETED = not isinstance(tl.zeros, JITFunction)

LOG2_E = tl.constexpr(1.4426950408889634)
# Finite, so that a row which is masked in its first tiles never computes inf - inf.
NO_SCORE = tl.constexpr(-1e30)
# A key with this number lies past every query.
UNSEEN = tl.constexpr(1 << 30)
# The smallest tile that `tl.dot` takes, and so the most sinks that the config allows.
SINK_BLOCK = tl.constexpr(16)
# For kernels that go element by element. The interpreter pays for each tile and not for its size.
FLAT_BLOCK = 1 << 16 if INTERPRETED else 1024
# For kernels that go row by row.
ROWS = 64 if INTERPRETED else 1


def cdiv(size: int, block: int) -> int:
    """Count the blocks that cover `size`. Triton's own helpers took a tenth of the host's time in prefill."""
    return (size + block - 1) // block


def padded(size: int) -> int:
    return max(16, 1 << (size - 1).bit_length())


def row_warps(features: int) -> int:
    """Choose the warps for a kernel that holds a whole row in its registers."""
    return min(max(padded(features) // 512, 1), 16)


def split(dim: int) -> tuple[int, int]:
    """Give the widths of a head's two parts, each a power of two or 0. A head of 80 is 64 + 16, and not 128."""
    whole = padded(dim)
    tail = padded(dim - whole // 2) if whole > 16 else whole
    return (whole // 2, tail) if tail < whole // 2 else (whole, 0)


def refuse_gradient(*tensors: torch.Tensor) -> None:
    """Raise if one of `tensors` needs a gradient that the kernel does not have. Autograd would quietly leave it out.

    A kernel's last backward pass calls this with none, since gradients are on there only for a yet higher order.
    """
    if not torch.is_grad_enabled():
        return
    if not tensors:
        raise RuntimeError("The triton back end has no third-order gradient. Use the sdpa back end.")
    if any(tensor.requires_grad for tensor in tensors):
        raise RuntimeError("This Triton kernel has no gradient for an input that needs one. Use the sdpa back end.")


@triton.jit
def read(pointers: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """Load as fp32, with zeros outside."""
    return tl.load(pointers, mask=inside, other=0.0).to(tl.float32)


@triton.jit
def write(pointers: tl.tensor, values: tl.tensor, inside: tl.tensor) -> None:
    tl.store(pointers, values.to(pointers.dtype.element_ty), mask=inside)


@triton.jit
def at_address(address: tl.tensor, like: tl.tensor) -> tl.tensor:
    """Make a pointer of `like`'s type. It must be a tensor's start, since the loads assume that it is aligned."""
    return tl.multiple_of(address.to(tl.pointer_type(like.dtype.element_ty)), 16)


@triton.jit
def row_places(tokens: tl.tensor, FEATURES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr) -> tuple:
    """Give this program's rows and columns of a [tokens, FEATURES] matrix, their offsets, and which of them exist."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    return rows, columns, rows * FEATURES + columns, (rows < tokens) & (columns < FEATURES)


@triton.jit
def load(
    base: tl.tensor, rows: tl.tensor, count: tl.tensor, DIM: tl.constexpr, WIDTH: tl.constexpr, FIRST: tl.constexpr = 0
) -> tl.tensor:
    """Load rows of a contiguous [count, DIM] matrix: WIDTH columns from FIRST on, padded with zeros."""
    columns = FIRST + tl.arange(0, WIDTH)[None, :]
    return tl.load(base + rows[:, None] * DIM + columns, mask=(rows[:, None] < count) & (columns < DIM), other=0.0)


@triton.jit
def store(
    base: tl.tensor, tile: tl.tensor, rows: tl.tensor, count: tl.tensor, DIM: tl.constexpr, WIDTH: tl.constexpr
) -> None:
    columns = tl.arange(0, WIDTH)[None, :]
    write(base + rows[:, None] * DIM + columns, tile, (rows[:, None] < count) & (columns < DIM))


@triton.jit
def dot(left: tl.tensor, right: tl.tensor, acc: tl.tensor = None) -> tl.tensor:
    """Multiply, and accumulate in fp32. "ieee" keeps fp32 inputs out of TF32 and changes nothing for 16-bit ones."""
    return tl.dot(left.to(right.dtype), right, acc, input_precision="ieee")


# From here on, a tile of heads is a tuple of one part or two, as `split` gives their widths.


@triton.jit
def zeros(ROWS: tl.constexpr, WIDTH: tl.constexpr, TAIL: tl.constexpr) -> tuple:
    tile = (tl.zeros([ROWS, WIDTH], tl.float32),)
    if TAIL > 0:
        tile = (tile[0], tl.zeros([ROWS, TAIL], tl.float32))
    return tile


@triton.jit
def load_sinks(
    sinks: tl.tensor, head: tl.tensor, SINKS: tl.constexpr, DIM: tl.constexpr, WIDTH: tl.constexpr, TAIL: tl.constexpr
) -> tuple:
    base = sinks + head * SINKS * DIM
    rows = tl.arange(0, SINK_BLOCK)
    tile = (load(base, rows, SINKS, DIM, WIDTH),)
    if TAIL > 0:
        tile = (tile[0], load(base, rows, SINKS, DIM, TAIL, WIDTH))
    return tile


@triton.jit
def fetch(heads: tl.tensor, tails: tl.tensor, head: tl.tensor, first: tl.tensor) -> tuple:
    """Load a tile through descriptors of [heads, tokens, dim], which Hopper's TMA copies and pads with zeros."""
    part = heads.load([head, first, 0])
    tile = (part.reshape(part.shape[1], part.shape[2]),)
    if tails is not None:
        tail = tails.load([head, first, part.shape[2]])
        tile = (tile[0], tail.reshape(tail.shape[1], tail.shape[2]))
    return tile


@triton.jit
def put(heads: tl.tensor, tails: tl.tensor, head: tl.tensor, first: tl.tensor, tile: tl.tuple) -> None:
    heads.store([head, first, 0], tile[0].to(heads.dtype)[None, :, :])
    if tails is not None:
        tails.store([head, first, tile[0].shape[1]], tile[1].to(tails.dtype)[None, :, :])


@triton.jit
def scaled(tile: tl.tuple, factor: tl.tensor) -> tuple:
    result = (tile[0] * factor,)
    if len(tile) > 1:
        result = (result[0], tile[1] * factor)
    return result


@triton.jit
def scores(left: tl.tuple, right: tl.tuple) -> tl.tensor:
    """Compute `left @ right.T`."""
    result = dot(left[0], right[0].T)
    if len(left) > 1:
        result = dot(left[1], right[1].T, result)
    return result


@triton.jit
def mix(weights: tl.tensor, tile: tl.tuple, acc: tl.tuple) -> tuple:
    """Compute `acc + weights @ tile`."""
    result = (dot(weights, tile[0], acc[0]),)
    if len(tile) > 1:
        result = (result[0], dot(weights, tile[1], acc[1]))
    return result


@triton.jit
def row_start(starts: tl.tensor, row: tl.tensor, keys: tl.tensor, window: tl.tensor) -> tl.tensor:
    """Load a row's position, clamped to 32 bits. Only distances matter once it is past its window."""
    return tl.minimum(tl.load(starts + row), keys + window + SINK_BLOCK).to(tl.int32)


@triton.jit
def query_block(
    starts: tl.tensor, queries: tl.tensor, keys: tl.tensor, window: tl.tensor,
    HEADS: tl.constexpr, GROUP: tl.constexpr, BLOCK_Q: tl.constexpr,
) -> tuple:  # fmt: skip
    """Place this program's queries. `cached` keys come before any query's own, and `padding` of those are unused."""
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_Q
    head = tl.program_id(1)
    kv_head = head // GROUP
    cached = keys - queries
    padding = cached - row_start(starts, head // HEADS, keys, window)
    rows = first + tl.arange(0, BLOCK_Q)
    return first, head, kv_head, cached, padding, rows


@triton.jit
def key_block(
    starts: tl.tensor, first_key: tl.tensor, queries: tl.tensor, keys: tl.tensor, window: tl.tensor,
    HEADS: tl.constexpr, GROUP: tl.constexpr, BLOCK_K: tl.constexpr,
) -> tuple:  # fmt: skip
    """Place this program's keys."""
    first = first_key + tl.program_id(0) * BLOCK_K
    kv_head = tl.program_id(1)
    cached = keys - queries
    padding = cached - row_start(starts, kv_head * GROUP // HEADS, keys, window)
    return first, kv_head, cached, padding


@triton.jit
def key_tiles(
    own: tl.tensor, padding: tl.tensor, keys: tl.tensor, window: tl.tensor, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr
) -> tuple:
    """Give the first key, the run of tiles that need no mask, and the end, for queries whose keys begin at `own`."""
    low = tl.maximum(tl.maximum(own - window + 1, padding), 0)
    clear = low + tl.cdiv(tl.maximum(own + BLOCK_Q - window - low, 0), BLOCK_K) * BLOCK_K
    length = tl.maximum(own + 1 - clear, 0) // BLOCK_K * BLOCK_K
    return low, clear, length, tl.minimum(own + BLOCK_Q, keys)


@triton.jit
def query_tiles(
    first: tl.tensor, padding: tl.tensor, queries: tl.tensor, keys: tl.tensor, window: tl.tensor,
    BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
) -> tuple:  # fmt: skip
    """Give the numbers of the keys from `first`, the first query that sees one, and how many tiles of queries do."""
    columns = first + tl.arange(0, BLOCK_K)[:, None]
    # Padding is put past every query, where none sees it.
    columns = tl.where(columns >= padding, columns, UNSEEN)
    cached = keys - queries
    low = tl.maximum(first - cached, 0)
    high = tl.minimum(first - cached + BLOCK_K + window - 1, queries)
    return columns, low, tl.cdiv(tl.maximum(high - low, 0), BLOCK_Q)


@triton.jit
def of_rows(values: tl.tensor, head: tl.tensor, rows: tl.tensor, queries: tl.tensor) -> tl.tensor:
    """Read these rows' numbers from a [heads, queries] matrix."""
    return read(values + (head.to(tl.int64) * queries + rows), rows < queries)


@triton.jit
def in_window(i: tl.tensor, j: tl.tensor, window: tl.tensor) -> tl.tensor:
    """Test both edges in one comparison, since a negative distance wraps round to a huge one."""
    return (i - j).to(tl.uint32) < window.to(tl.uint32)


@triton.jit
def weights(s: tl.tensor, scale: tl.tensor, lse: tl.tensor, i: tl.tensor, j: tl.tensor, window: tl.tensor) -> tl.tensor:
    """Compute the softmax's weights again, from the unscaled scores of queries `i` and keys `j`."""
    return tl.exp2(tl.where(in_window(i, j, window), s * (scale * LOG2_E) - lse, float("-inf")))


@triton.jit
def absorb(s: tl.tensor, v: tl.tuple, scale: tl.tensor, m_i: tl.tensor, l_i: tl.tensor, acc: tl.tuple) -> tuple:
    """Take a tile of unscaled scores into an online softmax, whose rows have the maxima `m_i` and the sums `l_i`."""
    m_new = tl.maximum(m_i, tl.max(s, 1) * scale)
    shrink = tl.exp2(m_i - m_new)
    # The scale rides in this multiply-add.
    p = tl.exp2(s * scale - m_new[:, None])
    return m_new, l_i * shrink + tl.sum(p, 1), mix(p, v, scaled(acc, shrink[:, None]))


@triton.jit
def sink_scores(q: tl.tuple, k: tl.tuple, positions: tl.tensor, window: tl.tensor, SINKS: tl.constexpr) -> tl.tensor:
    slots = tl.arange(0, SINK_BLOCK)[None, :]
    return tl.where((positions[:, None] - slots >= window) & (slots < SINKS), scores(q, k), float("-inf"))
