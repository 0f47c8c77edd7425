"""Triton window attention for a block of queries.

It visits only the tiles that the window touches, and masks only those at its two edges. Each `_tail` describes the same
tensor for a head's second part, and is None where a head has one.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels.attention_call import Call
from hybridmem.kernels.tiles import (
    LOG2_E,
    NO_SCORE,
    SINK_BLOCK,
    absorb,
    fetch,
    in_window,
    key_tiles,
    load_parts,
    put,
    row_start,
    scaled,
    scores,
    sink_scores,
    zeros,
)


def forward(call: Call) -> tuple[Tensor, Tensor]:
    """Compute the output, and each query's log-sum-exp in base 2."""
    query = call.query
    output = query.new_empty(query.shape)
    lse = query.new_empty(query.shape[:3], dtype=torch.float32)
    # With no sinks, these are never read.
    sink_query, sink_key, sink_value = call.sinks or (query, call.key, call.value)
    tiled = [query, call.key, call.value, output, sink_query]
    arguments = sink_key, sink_value, call.start, lse, call.queries, call.keys, call.window
    sinks = sink_key.shape[2] if call.sinks else 0
    flops = 2 * call.product_flops()
    call.launch(forward_kernel, "QKKQQ", tiled, *arguments, flops=flops, SINKS=sinks, DIM=query.shape[3])
    return output, lse


@triton.jit(do_not_specialize=["queries", "keys", "window"])
def forward_kernel(
    query: tl.tensor, query_tail: tl.tensor,
    key: tl.tensor, key_tail: tl.tensor,
    value: tl.tensor, value_tail: tl.tensor,
    output: tl.tensor, output_tail: tl.tensor,
    sink_query: tl.tensor, sink_query_tail: tl.tensor,
    sink_key: tl.tensor, sink_value: tl.tensor, starts: tl.tensor, lses: tl.tensor,
    queries: tl.int32, keys: tl.int32, window: tl.int32,
    HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr, TAIL: tl.constexpr, SCALE: tl.constexpr,
    BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr, SINKS: tl.constexpr, DIM: tl.constexpr,
) -> None:  # fmt: skip
    # While the window is filling, later queries have more to do, so they start first.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_Q
    head = tl.program_id(1)
    kv_head = head // GROUP
    cached = keys - queries
    start = row_start(starts, head // HEADS, keys, window)
    rows = tl.arange(0, BLOCK_Q)

    m_i = tl.full([BLOCK_Q], NO_SCORE, tl.float32)
    l_i = tl.zeros([BLOCK_Q], tl.float32)
    acc = zeros(BLOCK_Q, WIDTH, TAIL)
    q = fetch(query, query_tail, head, first)
    low, clear, length, high = key_tiles(cached + first, cached - start, keys, window, BLOCK_Q, BLOCK_K)
    for column in range(clear, clear + length, BLOCK_K):
        s = scores(q, fetch(key, key_tail, kv_head, column))
        m_i, l_i, acc = absorb(s, fetch(value, value_tail, kv_head, column), SCALE * LOG2_E, m_i, l_i, acc)
    for edge in range(low, high - length, BLOCK_K):
        column = tl.where(edge < clear, edge, edge + length)
        visible = in_window((cached + first - column + rows)[:, None], tl.arange(0, BLOCK_K)[None, :], window)
        s = tl.where(visible, scores(q, fetch(key, key_tail, kv_head, column)), float("-inf"))
        m_i, l_i, acc = absorb(s, fetch(value, value_tail, kv_head, column), SCALE * LOG2_E, m_i, l_i, acc)
    # The sinks come last, so that their tiles reuse the loops' shared memory.
    if SINKS > 0:
        slots = tl.arange(0, SINK_BLOCK)
        far_k = load_parts(sink_key + kv_head * SINKS * DIM, slots, SINKS, DIM, WIDTH, TAIL)
        far_v = load_parts(sink_value + kv_head * SINKS * DIM, slots, SINKS, DIM, WIDTH, TAIL)
        far = sink_scores(fetch(sink_query, sink_query_tail, head, first), far_k, start + first + rows, window, SINKS)
        m_i, l_i, acc = absorb(far, far_v, SCALE * LOG2_E, m_i, l_i, acc)

    # A real row's sum is about 1 or more. Rows past the end may have seen nothing.
    l_i = tl.maximum(l_i, 1e-30)
    put(output, output_tail, head, first, scaled(acc, 1 / l_i[:, None]))
    tl.store(lses + head.to(tl.int64) * queries + first + rows, m_i + tl.log2(l_i), mask=first + rows < queries)
