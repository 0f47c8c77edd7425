"""The sinks' share of meta-training's gradients, in plain PyTorch, since a few columns of scores do not earn a kernel.

The symbols are those of `attention_second_order`.
"""

import torch
from torch import Tensor

from hybridmem.kernels.attention_call import Call
from hybridmem.kernels.reference import Sinks, grouped_product, sink_scores
from hybridmem.kernels.tiles import LOG2_E


def weights(sinks: Sinks, call: Call, lse: Tensor) -> Tensor:
    """Compute P, [batch, heads, queries, sinks], in fp32."""
    return (sink_scores(sinks, call.start, call.window) - lse[..., None] / LOG2_E.value).exp()


def gradients(sinks: Sinks, call: Call, lse: Tensor, grad_output: Tensor, baseline: Tensor) -> tuple[Tensor, Tensor]:
    """Compute what the sinks' keys and values get, which only meta-training needs."""
    p = weights(sinks, call, lse)
    ds = _weighted_products(p, grad_output, sinks.value, baseline) * _scale(sinks)
    return _over_queries(sinks, ds, sinks.query), _over_queries(sinks, p, grad_output)


def score_tangent(sinks: Sinks, direction: Sinks) -> Tensor:
    """Compute T, in fp32."""
    by_query = grouped_product(direction.query, sinks.key.mT).float()
    return (by_query + grouped_product(sinks.query, direction.key.mT)) * _scale(sinks)


def output_tangent(sinks: Sinks, direction: Sinks, p: Tensor, t: Tensor) -> Tensor:
    """Compute P T V + P gV, in fp32."""
    values = torch.cat([sinks.value, direction.value], dim=2)
    return grouped_product(torch.cat([p * t, p], dim=-1), values.float())


def second_order(
    sinks: Sinks,
    direction: Sinks,
    p: Tensor,
    centred: Tensor,
    grad_output: Tensor,
    baseline: Tensor,
    tangent_baseline: Tensor,
) -> Sinks:
    """Compute what the sinks' three operands get. `centred` is T - mean."""
    ds = _weighted_products(p, grad_output, sinks.value, baseline)
    g = ds * centred + _weighted_products(p, grad_output, direction.value, tangent_baseline)
    ds = (ds * _scale(sinks)).to(grad_output.dtype)
    g = (g * _scale(sinks)).to(grad_output.dtype)
    return Sinks(
        grouped_product(torch.cat([g, ds], dim=-1), torch.cat([sinks.key, direction.key], dim=2)),
        _over_queries(sinks, g, sinks.query) + _over_queries(sinks, ds, direction.query),
        _over_queries(sinks, p * centred, grad_output),
    )


def _scale(sinks: Sinks) -> float:
    return sinks.key.shape[-1] ** -0.5


def _weighted_products(p: Tensor, grad_output: Tensor, value: Tensor, baseline: Tensor) -> Tensor:
    """Compute P (dO V^T - baseline)."""
    return p * (grouped_product(grad_output, value.mT) - baseline[..., None])


def _over_queries(sinks: Sinks, left: Tensor, right: Tensor) -> Tensor:
    """Compute `left.mT @ right`, summed over the heads of each group."""
    groups = sinks.key.shape[:2]
    left = left.to(right.dtype).reshape(*groups, -1, left.shape[-1])
    return left.mT @ right.reshape(*groups, -1, right.shape[-1])
