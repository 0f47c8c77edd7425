"""Familiarity: the sum of the promoted episodes' deltas. It needs no training."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from hybridmem import weights
from hybridmem.model import deltas
from hybridmem.model.llama import Model
from hybridmem.weights import Adapter, Delta

_BACK_OFF = (1.0, 0.7, 0.5, 0.25, 0.1)
# The share of `max_harm` that it may cost on general text.
_ROOM = 0.2
MOST = 16


@dataclass(frozen=True)
class Promotion:
    familiarity: Delta
    strength: float
    """The factor on each delta. It is 0 if they did harm at every strength."""
    truncation_error: float


def longest(tokens: Mapping[str, int]) -> list[str]:
    """The episodes whose deltas are summed, by id, so that the sum rounds alike however they came.

    The sum is held to the size of one delta, so more would each add less, and make every sleep and forget slower.
    """
    return sorted(sorted(tokens, key=lambda name: (-tokens[name], name))[:MOST])


def promote(model: Model, promoted: Iterable[Delta], general_loss: Callable[[Adapter], float]) -> Promotion:
    """As strongly as general text allows. The sum is compressed as it grows, so its size has a bound."""
    config, largest = model.config.sleep, 0.0
    total: Delta = {}
    for delta in promoted if config.promote else ():
        total, largest = weights.add([total, delta]), max(largest, weights.norm(delta))
        if any(term.rank > 4 * model.config.delta_rank for term in total.values()):
            total, _ = deltas.compress(model, total)
    if not largest:
        return Promotion({}, 0.0, 0.0)
    total, error = deltas.compress(model, total)
    # Sessions learn much the same thing from the same start, so their sum is held to the size of the largest.
    full = config.promote / _haste(model) * largest / max(weights.norm(total), largest)
    limit = general_loss(Adapter()) + _ROOM * config.max_harm
    for factor in _BACK_OFF:
        familiarity = {name: weights.halve(term) for name, term in weights.scale(total, factor * full).items()}
        if general_loss(Adapter(familiarity)) <= limit:
            return Promotion(familiarity, factor * full, error)
    return Promotion({}, 0.0, 0.0)


def _haste(model: Model) -> float:
    """How much faster than the config's the meta-learned rules write. That suits the text at hand, and no other."""
    rates = [float(rule.rate) for rule in model.rules.values()]
    return max(1.0, fmean(rates) / model.config.fast.rate) if model.config.fast.rate else 1.0
