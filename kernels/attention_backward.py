"""Triton backward pass of window attention. Each gradient has one writer, so there are no atomics.

The inner step holds cached keys constant. The second kernel then runs only over the chunk's own keys, which leaves
little more than the first one's three matrix products.
"""

import triton
import triton.language as tl
from torch import Tensor

from hybridmem.kernels import attention_sinks
from hybridmem.kernels.attention_call import Call
from hybridmem.kernels.tiles import (
    LOG2_E,
    fetch,
    key_block,
    key_tiles,
    mix,
    of_rows,
    put,
    query_block,
    query_tiles,
    scaled,
    scores,
    weights,
    zeros,
)


def backward(call: Call, grad_output: Tensor, lse: Tensor, baseline: Tensor, first_key: int) -> tuple[Tensor, ...]:
    """Compute each operand's gradient, for keys and values from `first_key` on. `baseline` is each query's <dO, O>."""
    operands = [call.query, call.key, call.value, grad_output]
    shared = call.start, lse, baseline, call.queries, call.keys, call.window
    grad_query = grad_output.new_empty(call.query.shape)
    call.launch(query_gradient_kernel, "QKKQQ", [*operands, grad_query], *shared, flops=3 * call.product_flops())

    batch, kv_heads, _, dim = call.key.shape
    keys = call.keys - first_key
    grad_key = grad_output.new_empty(batch, kv_heads, keys, dim)
    grad_value = grad_output.new_empty(batch, kv_heads, keys, dim)
    tiled = [*operands, grad_key, grad_value]
    flops = 4 * call.product_flops(first_key)
    call.launch(key_value_gradient_kernel, "QKKQKK", tiled, *shared, first_key, keys=keys, flops=flops)

    if call.sinks is None:
        return grad_query, grad_key, grad_value
    p = attention_sinks.weights(call.sinks, call, lse)
    return grad_query, grad_key, grad_value, *attention_sinks.gradients(call.sinks, p, grad_output, baseline)


@triton.jit(do_not_specialize=["queries", "keys", "window"])
def query_gradient_kernel(
    query: tl.tensor, query_tail: tl.tensor,
    key: tl.tensor, key_tail: tl.tensor,
    value: tl.tensor, value_tail: tl.tensor,
    grad_output: tl.tensor, grad_output_tail: tl.tensor,
    grad_query: tl.tensor, grad_query_tail: tl.tensor,
    starts: tl.tensor, lses: tl.tensor, baselines: tl.tensor,
    queries: tl.int32, keys: tl.int32, window: tl.int32,
    HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr, TAIL: tl.constexpr, SCALE: tl.constexpr,
    BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    first, head, kv_head, cached, padding, rows = query_block(starts, queries, keys, window, HEADS, GROUP, BLOCK_Q)
    q = fetch(query, query_tail, head, first)
    do = fetch(grad_output, grad_output_tail, head, first)
    lse = of_rows(lses, head, rows, queries)[:, None]
    baseline = of_rows(baselines, head, rows, queries)[:, None]

    dq = zeros(BLOCK_Q, WIDTH, TAIL)
    low, clear, length, high = key_tiles(cached + first, padding, keys, window, BLOCK_Q, BLOCK_K)
    for column in range(clear, clear + length, BLOCK_K):
        k = fetch(key, key_tail, kv_head, column)
        p = tl.exp2(scores(q, k) * (SCALE * LOG2_E) - lse)
        dq = mix(p * (scores(do, fetch(value, value_tail, kv_head, column)) - baseline), k, dq)
    for edge in range(low, high - length, BLOCK_K):
        column = tl.where(edge < clear, edge, edge + length)
        k = fetch(key, key_tail, kv_head, column)
        p = weights(scores(q, k), SCALE, lse, cached + rows[:, None], column + tl.arange(0, BLOCK_K)[None, :], window)
        dq = mix(p * (scores(do, fetch(value, value_tail, kv_head, column)) - baseline), k, dq)
    put(grad_query, grad_query_tail, head, first, scaled(dq, SCALE))


@triton.jit(do_not_specialize=["queries", "keys", "window", "first_key"])
def key_value_gradient_kernel(
    query: tl.tensor, query_tail: tl.tensor,
    key: tl.tensor, key_tail: tl.tensor,
    value: tl.tensor, value_tail: tl.tensor,
    grad_output: tl.tensor, grad_output_tail: tl.tensor,
    grad_key: tl.tensor, grad_key_tail: tl.tensor,
    grad_value: tl.tensor, grad_value_tail: tl.tensor,
    starts: tl.tensor, lses: tl.tensor, baselines: tl.tensor,
    queries: tl.int32, keys: tl.int32, window: tl.int32, first_key: tl.int32,
    HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr, TAIL: tl.constexpr, SCALE: tl.constexpr,
    BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    first, kv_head, cached, padding = key_block(starts, first_key, queries, keys, window, HEADS, GROUP, BLOCK_K)
    columns, low, blocks = query_tiles(first, padding, queries, keys, window, BLOCK_Q, BLOCK_K)
    k = fetch(key, key_tail, kv_head, first)
    v = fetch(value, value_tail, kv_head, first)

    dk = zeros(BLOCK_K, WIDTH, TAIL)
    dv = zeros(BLOCK_K, WIDTH, TAIL)
    # One flat loop over the group's heads and their queries pipelines better than two. Keys are the tiles' rows.
    for index in range(GROUP * blocks):
        head = kv_head * GROUP + index // blocks
        row = low + index % blocks * BLOCK_Q
        rows = row + tl.arange(0, BLOCK_Q)
        q = fetch(query, query_tail, head, row)
        do = fetch(grad_output, grad_output_tail, head, row)
        lse = of_rows(lses, head, rows, queries)[None, :]
        baseline = of_rows(baselines, head, rows, queries)[None, :]
        p = weights(scores(k, q), SCALE, lse, cached + rows[None, :], columns, window)
        dv = mix(p, do, dv)
        dk = mix(p * (scores(v, do) - baseline), q, dk)
    put(grad_key, grad_key_tail, kv_head, first - first_key, scaled(dk, SCALE))
    put(grad_value, grad_value_tail, kv_head, first - first_key, dv)
