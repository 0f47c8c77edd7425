"""Activation patching: some outputs of attention and the MLPs are put back to what another version gave."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from hybridmem.interp.runs import Exchange, Run
from hybridmem.model.llama import Model

Cell = tuple[int, str, int]
"""A layer, its "attention" or "mlp", and a position."""

_MODULES = ("attention", "mlp")
_DRAWS = 10
# An answer counts as removed once greedy decoding leaves it, and it is this many nats less likely.
_GONE = 3.0


@dataclass(frozen=True)
class Step:
    sites: int
    score: float
    removed: bool
    random_score: float
    random_removed: float
    """The share of random draws of as many sites that remove the answer."""


def patch(exchange: Exchange, model: Model, source: Run, cells: Sequence[Cell]) -> Run:
    def edit(layer: int, site: str, value: Tensor) -> Tensor:
        chosen = [position for *where, position in cells if where == [layer, site]]
        patched = value.clone()
        patched[chosen] = source.activations[layer, site][chosen]
        return patched

    with torch.no_grad():
        return exchange.run(model, edit)


def affected(exchange: Exchange, new: Model, old: Run) -> list[tuple[Cell, float]]:
    """Rank the cells by the size of their change along the gradient of the answer's logit, the largest first."""
    with torch.enable_grad():
        run = exchange.run(new, lambda layer, site, value: value if value.requires_grad else value.requires_grad_())
        sites = [site for site in run.activations if site[1] in _MODULES]
        # A confident answer's log-probability has no gradient to speak of, so each token is taken as its log-odds.
        odds = run.log_probs - (-run.log_probs.clamp_max(-1e-6).expm1()).log()
        gradients = torch.autograd.grad(odds @ -old.log_probs, [run.activations[site] for site in sites])
    effects = []
    for site, gradient in zip(sites, gradients, strict=True):
        along = ((run.activations[site].detach() - old.activations[site]) * gradient).sum(-1) / -old.log_probs.sum()
        effects += [((*site, position), effect) for position, effect in enumerate(along.tolist())]
    return sorted(effects, key=lambda pair: -pair[1])


def remove(exchange: Exchange, model: Model, new: Run, old: Run, ranked: Sequence[Cell]) -> list[Step]:
    """Patch twice as many cells at each step, until the answer is gone.

    The control draws its cells from the reply alone, since those of the prompt would make it too easy.
    """
    rng = random.Random(0)
    steps: list[Step] = []
    count = 1
    pool = [cell for cell in ranked if cell[2] >= exchange.first]

    def is_gone(run: Run) -> bool:
        return not run.given and run.score < new.score - _GONE

    while count <= len(pool) and not (steps and steps[-1].removed):
        best = patch(exchange, model, old, ranked[:count])
        drawn = [patch(exchange, model, old, rng.sample(pool, count)) for _ in range(_DRAWS)]
        random_score = fmean(run.score for run in drawn)
        steps.append(Step(count, best.score, is_gone(best), random_score, fmean(map(is_gone, drawn))))
        count *= 2
    return steps


def by_layer(exchange: Exchange, model: Model, new: Run, old: Run) -> dict[int, float]:
    """Give the nats that the answer loses when all of one layer is put back."""
    positions = range(len(exchange.ids) - 1)
    cells = {layer: [(layer, module, at) for module in _MODULES for at in positions] for layer in model.suffix}
    return {layer: new.score - patch(exchange, model, old, chosen).score for layer, chosen in cells.items()}
