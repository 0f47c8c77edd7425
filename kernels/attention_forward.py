"""Triton window attention for a block of queries.

It visits only the tiles that the window touches, and masks only those at its two edges.
"""

import triton
import triton.language as tl

from hybridmem.kernels.tiles import (
    LOG2_E,
    NO_SCORE,
    SINK_BLOCK,
    absorb,
    dot,
    fetch,
    in_window,
    key_tiles,
    load,
    put,
    row_start,
    sink_scores,
)


@triton.jit(do_not_specialize=["queries", "keys", "window"])
def forward_kernel(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    output: tl.tensor,
    sink_query: tl.tensor,
    sink_key: tl.tensor,
    sink_value: tl.tensor,
    starts: tl.tensor,
    log_totals: tl.tensor,
    queries: tl.int32,
    keys: tl.int32,
    window: tl.int32,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SINKS: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    SCALE: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    # While the window is filling, later queries have more to do, so they start first.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_Q
    head = tl.program_id(1)
    kv_head = head // GROUP
    cached = keys - queries
    start = row_start(starts, head // HEADS, keys, window)
    rows = tl.arange(0, BLOCK_Q)

    peak = tl.full([BLOCK_Q], NO_SCORE, tl.float32)
    total = tl.zeros([BLOCK_Q], tl.float32)
    acc = tl.zeros([BLOCK_Q, WIDTH], tl.float32)
    q = fetch(query, head, first, BLOCK_Q, WIDTH)
    low, clear, length, high = key_tiles(cached + first, cached - start, keys, window, BLOCK_Q, BLOCK_K)
    for column in range(clear, clear + length, BLOCK_K):
        s = dot(q, fetch(key, kv_head, column, BLOCK_K, WIDTH).T)
        peak, total, acc = absorb(s, fetch(value, kv_head, column, BLOCK_K, WIDTH), SCALE * LOG2_E, peak, total, acc)
    for edge in range(low, high - length, BLOCK_K):
        column = tl.where(edge < clear, edge, edge + length)
        visible = in_window((cached + first - column + rows)[:, None], tl.arange(0, BLOCK_K)[None, :], window)
        s = tl.where(visible, dot(q, fetch(key, kv_head, column, BLOCK_K, WIDTH).T), float("-inf"))
        peak, total, acc = absorb(s, fetch(value, kv_head, column, BLOCK_K, WIDTH), SCALE * LOG2_E, peak, total, acc)
    # The sinks come last, so that their tiles reuse the loops' shared memory.
    if SINKS > 0:
        slots = tl.arange(0, SINK_BLOCK)
        far_k = load(sink_key + kv_head * SINKS * DIM, slots, SINKS, DIM, WIDTH)
        far_v = load(sink_value + kv_head * SINKS * DIM, slots, SINKS, DIM, WIDTH)
        far = sink_scores(fetch(sink_query, head, first, BLOCK_Q, WIDTH), far_k, start + first + rows, window, SINKS)
        peak, total, acc = absorb(far, far_v, SCALE * LOG2_E, peak, total, acc)

    # A real row's total is about 1 or more. Rows past the end may have seen nothing.
    total = tl.maximum(total, 1e-30)
    put(output, head, first, acc / total[:, None])
    tl.store(
        log_totals + head.to(tl.int64) * queries + first + rows, peak + tl.log2(total), mask=first + rows < queries
    )
