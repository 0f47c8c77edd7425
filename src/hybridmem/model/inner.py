"""The inner step: the suffix predicts a chunk, then takes one step on its next-token loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem.kernels.reference import NO_TARGET, widen
from hybridmem.model import llama, sampled_head
from hybridmem.model.cache import Cache
from hybridmem.model.llama import Model, Span, Taps
from hybridmem.model.rule import Rule
from hybridmem.model.state import Factored, Fast, State


class Chunk(NamedTuple):
    """What the suffix made of a chunk before its step."""

    hidden: Tensor
    loss: Tensor | None
    """None if the step needed only an estimate of it."""
    gradient_norm: Tensor
    caches: tuple[Cache, ...]


def learn_chunk(
    model: Model, state: State, x: Tensor, ids: Tensor, targets: Tensor, span: Span, caches: Sequence[Cache | None]
) -> tuple[Chunk, State]:
    """Predict a chunk, and take one step on its loss. A row whose targets are all `NO_TARGET` takes none."""
    order = model.order if torch.is_grad_enabled() else 0
    taps: Taps = {}
    with torch.enable_grad():
        hidden, updated = llama.blocks(model, model.suffix, x, span, caches, state.matrices(), taps)
        normed = llama.final_norm(model, hidden)
    # The loss is summed, so that a token counts the same in a short chunk as in a full one.
    error: Tensor | None
    sampled = sampled_head.in_use(model)
    if sampled:
        loss, error = sampled_head.loss_and_error(model, normed.detach(), targets, span.counts)
    else:
        loss, error = llama.head_loss(model, normed if order == 2 else normed.detach(), targets, gradient=True)
    outputs = [output for _, output in taps.values()]
    grad_outputs = torch.autograd.grad(normed, outputs, error, retain_graph=order > 0, create_graph=order == 2)
    errors = dict(zip(taps, grad_outputs, strict=True))
    keys = {name: key if order == 2 else key.detach() for name, (key, _) in taps.items()}
    written = {name: model.rules[name].condition(model.ops, key, ids, targets, loss) for name, key in keys.items()}
    if order == 1 and error is not None:
        # The loss's gradient is at hand, which spares the head a backward pass.
        loss = loss + ((normed - normed.detach()) * error).sum(-1)
    if order == 0:
        hidden = hidden.detach()
        updated = tuple(Cache(*(part.detach() for part in cache)) for cache in updated)
    chunk = Chunk(hidden, None if sampled else loss, _gradient_norm(model, span, keys, errors), updated)
    return chunk, step(model, state, written, errors, active=(targets != NO_TARGET).any(1))


@torch.no_grad()
def _gradient_norm(model: Model, span: Span, keys: dict[str, Tensor], errors: dict[str, Tensor]) -> Tensor:
    terms = [model.ops.surprise(keys[name], errors[name]) for name in keys]
    norm = torch.stack(terms).norm(dim=0).nan_to_num(0.0, 0.0)
    positions = span.start[:, None] + torch.arange(norm.shape[1], device=norm.device)
    return norm.masked_fill(positions < model.config.sinks, 0.0)


def step(model: Model, state: State, keys: dict[str, Tensor], errors: dict[str, Tensor], active: Tensor) -> State:
    """Clip each row by its own norm, and apply momentum and decay."""
    wide = torch.promote_types(model.dtype, torch.float32)
    gradients = {name: (errors[name] / model.config.chunk).mT @ key for name, key in keys.items()}
    norms = [torch.linalg.vector_norm(gradient, dim=(1, 2), dtype=wide) for gradient in gradients.values()]
    norm = torch.stack(norms).norm(dim=0)
    finite = norm.isfinite()
    clipping = model.config.fast.clip / norm.clamp_min(model.config.fast.clip)
    fast: dict[str, Fast | Factored] = {}
    for name in keys:
        # Each gradient is freed as its step is taken.
        gradient = gradients.pop(name)
        rule = model.rules[name]
        size = torch.where(active & finite, rule.rate * clipping, -1.0)
        old = state.fast.get(name)
        learned = keys[name].shape[1] + (old.a.shape[1] if isinstance(old, Factored) else 0)
        if model.compact and not isinstance(old, Fast) and learned <= most_factored_tokens(model, name):
            fast[name] = _step_factors(old, keys[name], errors[name] / model.config.chunk, size, rule)
            continue
        delta = torch.zeros_like(gradient, dtype=wide) if old is None else old.delta.to(wide)
        velocity = delta if old is None else old.velocity.to(wide)
        base = model.weights[f"{name}.weight"] if model.merges else None
        updated = model.ops.fast_update(gradient, delta, velocity, base, size, rule.momentum, rule.decay)
        fast[name] = Fast(*updated).kept_by(model)
    return replace(state, fast=fast, skipped=state.skipped + (active & ~finite))


def most_factored_tokens(model: Model, name: str) -> int:
    """Count the tokens up to which a matrix's delta is smaller as factors, and quicker to multiply by."""
    outputs, inputs = model.weights[f"{name}.weight"].shape
    return outputs * inputs // (outputs + inputs)


def _step_factors(old: Factored | None, keys: Tensor, errors: Tensor, size: Tensor, rule: Rule) -> Factored:
    """Take `fast_update`'s step on the factors: scale the old tokens' terms, and append the new ones."""
    size = size[:, None, None]
    b = (errors.nan_to_num(0.0, 0.0, 0.0).mT * -size.clamp_min(0)).to(keys.dtype).contiguous()
    new = Factored(keys.nan_to_num(0.0, 0.0, 0.0), b, torch.ones_like(b[:, :1]))
    if old is None:
        return new
    moving = torch.where(size >= 0, rule.momentum * widen(old.moving), old.moving)
    growth = torch.where(size >= 0, 1 - rule.decay + moving, 1.0).clamp_min(1e-30)
    return Factored(
        torch.cat([old.a, new.a], dim=1),
        torch.cat([(old.b * growth).to(b.dtype), new.b], dim=2),
        torch.cat([(moving / growth).to(b.dtype), new.moving], dim=2),
    )
