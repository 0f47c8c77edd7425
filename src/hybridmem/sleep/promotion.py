"""Merges session deltas into the familiarity part of the adapter."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

from hybridmem import weights
from hybridmem.model import deltas
from hybridmem.model.llama import Model
from hybridmem.weights import Adapter, Delta

_BACK_OFF = (1.0, 0.7, 0.5, 0.25, 0.1)
# As shares of `max_harm`: what one night's deltas may cost on general text, and what a lifetime's may.
_NIGHT, _LIFETIME = 0.25, 0.5


@dataclass(frozen=True)
class Promotion:
    adapter: Adapter
    strength: float
    """The factor on each delta. It is 0 if they did harm at every strength."""
    truncation_error: float


class DeltaSum:
    """Compresses as it goes, so that its size does not grow with the number of episodes."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.total: Delta = {}
        self.count = 0

    def add(self, delta: Delta) -> None:
        self.total, self.count = weights.add([self.total, delta]), self.count + 1
        if any(term.rank > 4 * self._model.config.delta_rank for term in self.total.values()):
            self.total, _ = deltas.compress(self._model, self.total)


def _haste(model: Model) -> float:
    """How much faster than the config's the meta-learned rules write. That suits the text at hand, and no other."""
    rates = [float(rule.rate) for rule in model.rules.values()]
    return max(1.0, fmean(rates) / model.config.fast.rate) if model.config.fast.rate else 1.0


def promote(model: Model, adapter: Adapter, kept: DeltaSum, general_loss: Callable[[Adapter], float]) -> Promotion:
    """Add the deltas as strongly as general text allows, fading older ones when there is no more room."""
    config = model.config.sleep
    if not kept.total or not config.promote:
        return Promotion(adapter, 0.0, 0.0)
    limit = general_loss(adapter) + _NIGHT * config.max_harm
    for factor in _BACK_OFF:
        # Sessions learn much the same thing from the same starting point, so their plain sum overshoots.
        strength = factor * config.promote / math.sqrt(kept.count) / _haste(model)
        merged, error = deltas.compress(model, weights.add([adapter.familiarity, weights.scale(kept.total, strength)]))
        promoted = replace(adapter, familiarity=merged)
        if general_loss(promoted) <= limit:
            break
    else:
        return Promotion(adapter, 0.0, 0.0)
    if adapter.familiarity:
        limit = general_loss(replace(adapter, familiarity={})) + _LIFETIME * config.max_harm
        for fade in _BACK_OFF:
            promoted = replace(adapter, familiarity=weights.scale(merged, fade))
            if general_loss(promoted) <= limit:
                break
        strength *= fade
    return Promotion(promoted, strength, error)
