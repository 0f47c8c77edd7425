"""Window attention's forward pass for Hopper, in Gluon, which can say what overlaps with what.

One warp copies tiles into shared memory. Two warpgroups each attend for half of the program's queries. Each takes a
tile's softmax while the tensor cores still multiply the tile before by its values, as FlashAttention-3 does. Making
the warpgroups take turns as well gains nothing. Triton's interpreter cannot run this, so only a GPU checks it.
"""

from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from hybridmem.kernels import launching
from hybridmem.kernels.attention_call import Call, layout_of
from hybridmem.kernels.tiles import LOG2_E, NO_SCORE, SINK_BLOCK, cdiv, in_window, key_tiles, row_start

HEAD_SIZES = (64, 128)
# The queries of one warpgroup.
_ROWS = gl.constexpr(64)
_BLOCK_K = gl.constexpr(128)
_STAGES = gl.constexpr(2)
_SHARED = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=3)
# Triton renamed these after 3.6.
_async_load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
_async_store = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global


def forward(call: Call, output: Tensor, lse: Tensor) -> None:
    batch, heads, queries, dim = call.query.shape
    tensors = call.query, call.key, call.value, output, *call.sinks_or_stand_ins
    heights = _ROWS, _BLOCK_K, _BLOCK_K, _ROWS, _ROWS, SINK_BLOCK, SINK_BLOCK
    descriptors = []
    for tensor, height in zip(tensors, heights, strict=True):
        descriptors.append(TensorDescriptor(tensor, *layout_of(tensor), [1, height.value, dim], _SHARED))
    launching.launch(
        hopper_forward_kernel,
        (cdiv(queries, 2 * _ROWS.value), batch * heads),
        *descriptors,
        call.start,
        lse,
        queries,
        call.keys,
        call.window,
        flops=2 * call.product_flops(),
        HEADS=heads,
        GROUP=heads // call.key.shape[1],
        SCALE=dim**-0.5 * LOG2_E.value,
        SINKS=call.sink_count,
        num_warps=4,
    )


@gluon.jit(do_not_specialize=["queries", "keys", "window"])
def hopper_forward_kernel(
    query: gl.tensor, key: gl.tensor, value: gl.tensor, output: gl.tensor,
    sink_query: gl.tensor, sink_key: gl.tensor, sink_value: gl.tensor,
    starts: gl.tensor, lses: gl.tensor, queries: gl.int32, keys: gl.int32, window: gl.int32,
    HEADS: gl.constexpr, GROUP: gl.constexpr, SCALE: gl.constexpr, SINKS: gl.constexpr,
) -> None:  # fmt: skip
    # While the window is filling, later queries have more to do, so they start first.
    first = (gl.num_programs(0) - 1 - gl.program_id(0)) * 2 * _ROWS
    head = gl.program_id(1)
    cached = keys - queries
    start = row_start(starts, head // HEADS, keys, window)
    low, clear, length, high = key_tiles(cached + first, cached - start, keys, window, 2 * _ROWS, _BLOCK_K)
    count = gl.cdiv(high - low, _BLOCK_K)

    q = _ring(query, 2)
    k = _ring(key, _STAGES)
    v = _ring(value, _STAGES)
    if SINKS > 0:  # noqa: SIM108
        far = _ring(sink_query, 2), _ring(sink_key, 1), _ring(sink_value, 1)
    else:
        far = q, k, v
    hopper.fence_async_shared()

    rings = q, k, v, far
    sources = query, key, value, sink_query, sink_key, sink_value
    place = head, first, queries, cached, start, window
    tiles = low, clear, clear + length, count
    gl.warp_specialize(
        [
            (_attend, (rings, output, lses, place, tiles, 0, SCALE, SINKS)),
            (_attend, (rings, output, lses, place, tiles, 1, SCALE, SINKS)),
            (_copy, (rings, sources, head, head // GROUP, first, low, count, SINKS)),
        ],
        [4, 1],
        [240, 24],
    )


@gluon.jit
def _barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr) -> gl.tensor:
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for index in gl.static_range(COUNT):
        mbarrier.init(barriers.index(index), count=ARRIVALS)
    return barriers


@gluon.jit
def _ring(source: gl.tensor, SLOTS: gl.constexpr) -> tuple:
    """Make slots for tiles of `source`, with barriers that say when each is full, and when both readers are done."""
    SHAPE: gl.constexpr = source.block_type.shape
    slots = gl.allocate_shared_memory(source.dtype, [SLOTS, 1, SHAPE[1], SHAPE[2]], source.layout)
    return slots, _barriers(SLOTS, 1), _barriers(SLOTS, 2)


@gluon.jit
def _fill(ring: gl.tuple, number: gl.tensor, source: gl.tensor, head: gl.tensor, first: gl.tensor) -> None:
    slots, full, free = ring
    slot = number % slots.shape[0]
    mbarrier.wait(free.index(slot), (number // slots.shape[0] & 1) ^ 1)
    mbarrier.expect(full.index(slot), source.block_type.nbytes)
    _async_load(source, [head, first, 0], full.index(slot), slots.index(slot))


@gluon.jit
def _take(ring: gl.tuple, number: gl.tensor) -> gl.tensor:
    slots, full, _ = ring
    slot = number % slots.shape[0]
    mbarrier.wait(full.index(slot), number // slots.shape[0] & 1)
    return slots.index(slot).reshape([slots.shape[2], slots.shape[3]])


@gluon.jit
def _release(ring: gl.tuple, number: gl.tensor) -> None:
    slots, _, free = ring
    mbarrier.arrive(free.index(number % slots.shape[0]))


@gluon.jit
def _copy(
    rings: gl.tuple, sources: gl.tuple, head: gl.tensor, kv_head: gl.tensor, first: gl.tensor,
    low: gl.tensor, count: gl.tensor, SINKS: gl.constexpr,
) -> None:  # fmt: skip
    q, k, v, far = rings
    query, key, value, sink_query, sink_key, sink_value = sources
    for half in gl.static_range(2):
        _fill(q, half, query, head, first + half * _ROWS)
    _fill(k, 0, key, kv_head, low)
    for tile in range(1, count):
        _fill(k, tile, key, kv_head, low + tile * _BLOCK_K)
        _fill(v, tile - 1, value, kv_head, low + (tile - 1) * _BLOCK_K)
    _fill(v, count - 1, value, kv_head, low + (count - 1) * _BLOCK_K)
    if SINKS > 0:
        _fill(far[1], 0, sink_key, kv_head, 0)
        _fill(far[2], 0, sink_value, kv_head, 0)
        for half in gl.static_range(2):
            _fill(far[0], half, sink_query, head, first + half * _ROWS)


@gluon.constexpr_function
def _layout(columns: int) -> gl.NVMMADistributedLayout:
    return gl.NVMMADistributedLayout(version=[3, 0], warps_per_cta=[4, 1], instr_shape=[16, columns, 16])


@gluon.jit
def _start_scores(q: gl.tensor, k: gl.tensor) -> gl.tensor:
    KEYS: gl.constexpr = k.shape[0]
    blank = gl.zeros([_ROWS, KEYS], gl.float32, _layout(KEYS))
    return hopper.warpgroup_mma(q, k.permute([1, 0]), blank, use_acc=False, is_async=True)


@gluon.jit
def _distances(first: gl.tensor, s: gl.tensor) -> tuple:
    """Give each row's number, counted from `first`, and each column's."""
    rows = gl.arange(0, s.shape[0], gl.SliceLayout(1, s.type.layout))
    columns = gl.arange(0, s.shape[1], gl.SliceLayout(0, s.type.layout))
    return first + rows[:, None], columns[None, :]


@gluon.jit
def _masked(s: gl.tensor, own: gl.tensor, tile: gl.tensor, tiles: gl.tuple, window: gl.tensor) -> gl.tensor:
    low, clear, clear_end, _ = tiles
    column = low + tile * _BLOCK_K
    if (column < clear) | (column >= clear_end):
        i, j = _distances(own - column, s)
        s = gl.where(in_window(i, j, window), s, float("-inf"))
    return s


@gluon.jit
def _softmax(s: gl.tensor, m_i: gl.tensor, l_i: gl.tensor, SCALE: gl.constexpr) -> tuple:
    """Take a step of the online softmax. Return the weights, the old sums' factor, and the new maxima and sums."""
    m_new = gl.maximum(m_i, gl.convert_layout(gl.max(s, 1), m_i.type.layout) * SCALE)
    shrink = gl.exp2(m_i - m_new)
    p = gl.exp2(s * SCALE - gl.convert_layout(m_new, gl.SliceLayout(1, s.type.layout))[:, None])
    return p, shrink, m_new, l_i * shrink + gl.convert_layout(gl.sum(p, 1), m_i.type.layout)


@gluon.jit
def _operand(p: gl.tensor, acc: gl.tensor, dtype: gl.constexpr) -> gl.tensor:
    return gl.convert_layout(p.to(dtype), gl.DotOperandLayout(0, acc.type.layout, 2))


@gluon.jit
def _attend(
    rings: gl.tuple, output: gl.tensor, lses: gl.tensor, place: gl.tuple, tiles: gl.tuple,
    HALF: gl.constexpr, SCALE: gl.constexpr, SINKS: gl.constexpr,
) -> None:  # fmt: skip
    q_ring, k, v, far = rings
    head, first, queries, cached, start, window = place
    first += HALF * _ROWS
    count = tiles[3]
    DIM: gl.constexpr = output.block_type.shape[2]
    BY_ROW: gl.constexpr = gl.SliceLayout(1, _layout(DIM))
    acc = gl.zeros([_ROWS, DIM], gl.float32, _layout(DIM))
    m_i = gl.full([_ROWS], NO_SCORE, gl.float32, BY_ROW)
    l_i = gl.zeros([_ROWS], gl.float32, BY_ROW)

    q = _take(q_ring, HALF)
    s = hopper.warpgroup_mma_wait(0, [_start_scores(q, _take(k, 0))])
    _release(k, 0)
    weights, shrink, m_i, l_i = _softmax(_masked(s, cached + first, 0, tiles, window), m_i, l_i, SCALE)
    p = _operand(weights, acc, output.dtype)
    for tile in range(1, count):
        scores = _start_scores(q, _take(k, tile))
        mixing = hopper.warpgroup_mma(p, _take(v, tile - 1), acc, is_async=True)
        s = hopper.warpgroup_mma_wait(1, [scores])
        _release(k, tile)
        weights, shrink, m_i, l_i = _softmax(_masked(s, cached + first, tile, tiles, window), m_i, l_i, SCALE)
        acc, _ = hopper.warpgroup_mma_wait(0, [mixing, p])
        _release(v, tile - 1)
        acc *= shrink[:, None]
        p = _operand(weights, acc, output.dtype)
    acc = hopper.warpgroup_mma(p, _take(v, count - 1), acc)

    if SINKS > 0:
        far_s = hopper.warpgroup_mma_wait(0, [_start_scores(_take(far[0], HALF), _take(far[1], 0))])
        positions, slots = _distances(start + first, far_s)
        far_s = gl.where((positions - slots >= window) & (slots < SINKS), far_s, float("-inf"))
        far_p, shrink, m_i, l_i = _softmax(far_s, m_i, l_i, SCALE)
        acc = hopper.warpgroup_mma(_operand(far_p, acc, output.dtype), _take(far[2], 0), acc * shrink[:, None])

    # A real row's sum is about 1 or more. Rows past the end may have seen nothing.
    l_i = gl.maximum(l_i, 1e-30)
    q.store((acc * (1 / l_i)[:, None]).to(output.dtype))
    hopper.fence_async_shared()
    _async_store(output, [head, first, 0], q_ring[0].index(HALF))
    rows = first + gl.arange(0, _ROWS, BY_ROW)
    gl.store(lses + head.to(gl.int64) * queries + rows, m_i + gl.log2(l_i), mask=rows < queries)
    tma.store_wait(0)
