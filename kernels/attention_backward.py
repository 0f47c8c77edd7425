"""Triton backward pass of window attention. Each gradient has one writer, so there are no atomics.

The inner step holds cached keys constant. The second kernel then runs only over the chunk's own keys, which leaves
little more than the first one's three matrix products.
"""

import triton
import triton.language as tl

from hybridmem.kernels.tiles import LOG2_E, dot, fetch, in_window, key_tiles, put, row_start


@triton.jit(do_not_specialize=["queries", "keys", "window"])
def query_gradient_kernel(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    output_gradient: tl.tensor,
    query_gradient: tl.tensor,
    starts: tl.tensor,
    log_totals: tl.tensor,
    baselines: tl.tensor,
    queries: tl.int32,
    keys: tl.int32,
    window: tl.int32,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    SCALE: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_Q
    head = tl.program_id(1)
    kv_head = head // GROUP
    cached = keys - queries
    start = row_start(starts, head // HEADS, keys, window)
    rows = first + tl.arange(0, BLOCK_Q)
    q = fetch(query, head, first, BLOCK_Q, WIDTH)
    do = fetch(output_gradient, head, first, BLOCK_Q, WIDTH)
    at = head.to(tl.int64) * queries + rows
    log_total = tl.load(log_totals + at, mask=rows < queries, other=0.0)[:, None]
    baseline = tl.load(baselines + at, mask=rows < queries, other=0.0)[:, None]

    dq = tl.zeros([BLOCK_Q, WIDTH], tl.float32)
    low, clear, length, high = key_tiles(cached + first, cached - start, keys, window, BLOCK_Q, BLOCK_K)
    for column in range(clear, clear + length, BLOCK_K):
        k = fetch(key, kv_head, column, BLOCK_K, WIDTH)
        p = tl.exp2(dot(q, k.T) * (SCALE * LOG2_E) - log_total)
        dq = dot(p * (dot(do, fetch(value, kv_head, column, BLOCK_K, WIDTH).T) - baseline), k, dq)
    for edge in range(low, high - length, BLOCK_K):
        column = tl.where(edge < clear, edge, edge + length)
        k = fetch(key, kv_head, column, BLOCK_K, WIDTH)
        visible = in_window(cached + rows[:, None], column + tl.arange(0, BLOCK_K)[None, :], window)
        p = tl.exp2(tl.where(visible, dot(q, k.T) * (SCALE * LOG2_E) - log_total, float("-inf")))
        dq = dot(p * (dot(do, fetch(value, kv_head, column, BLOCK_K, WIDTH).T) - baseline), k, dq)
    put(query_gradient, head, first, dq * SCALE)


@triton.jit(do_not_specialize=["queries", "keys", "window", "constant"])
def key_value_gradient_kernel(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    output_gradient: tl.tensor,
    key_gradient: tl.tensor,
    value_gradient: tl.tensor,
    starts: tl.tensor,
    log_totals: tl.tensor,
    baselines: tl.tensor,
    queries: tl.int32,
    keys: tl.int32,
    window: tl.int32,
    constant: tl.int32,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    SCALE: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    first = constant + tl.program_id(0) * BLOCK_K
    kv_head = tl.program_id(1)
    cached = keys - queries
    padding = cached - row_start(starts, kv_head * GROUP // HEADS, keys, window)
    columns = first + tl.arange(0, BLOCK_K)[:, None]
    k = fetch(key, kv_head, first, BLOCK_K, WIDTH)
    v = fetch(value, kv_head, first, BLOCK_K, WIDTH)

    low = tl.maximum(first - cached, 0)
    blocks = tl.cdiv(tl.maximum(tl.minimum(first - cached + BLOCK_K + window - 1, queries) - low, 0), BLOCK_Q)
    dk = tl.zeros([BLOCK_K, WIDTH], tl.float32)
    dv = tl.zeros([BLOCK_K, WIDTH], tl.float32)
    # One flat loop over the group's heads and their queries pipelines better than two. Keys are the tiles' rows.
    for index in range(GROUP * blocks):
        head = kv_head * GROUP + index // blocks
        row = low + index % blocks * BLOCK_Q
        rows = row + tl.arange(0, BLOCK_Q)
        q = fetch(query, head, row, BLOCK_Q, WIDTH)
        do = fetch(output_gradient, head, row, BLOCK_Q, WIDTH)
        at = head.to(tl.int64) * queries + rows
        log_total = tl.load(log_totals + at, mask=rows < queries, other=0.0)[None, :]
        baseline = tl.load(baselines + at, mask=rows < queries, other=0.0)[None, :]
        visible = in_window(cached + rows[None, :], columns, window) & (columns >= padding)
        p = tl.exp2(tl.where(visible, dot(k, q.T) * (SCALE * LOG2_E) - log_total, float("-inf")))
        dv = dot(p, do, dv)
        dk = dot(p * (dot(v, do.T) - baseline), q, dk)
    put(key_gradient, kv_head, first, dk * SCALE)
    put(value_gradient, kv_head, first, dv)
