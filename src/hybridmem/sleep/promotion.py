"""Promotion: many sessions' deltas become one LoRA, by least squares.

Each whitened delta is stored as `b @ a`. The rows of `a` are the directions of the keys that the session wrote to, each
as long as the root of how hard it wrote there, by the gradient of its tokens, whitened and weighed by `Rule`. With

    S = sum(weight * b @ a)        G = sum(weight * a.T @ a)

the promoted matrix is `S @ inverse(I + G / ridge)`. Where many sessions wrote to the same keys, it is their average.
Where one wrote alone, that one keeps its strength. The sums are exact, so order is of no account, and a forget
subtracts.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from hybridmem import weights
from hybridmem.host.progress import Progress
from hybridmem.model import deltas
from hybridmem.model.deltas import Factors
from hybridmem.model.llama import Model
from hybridmem.model.whitening import KeyStatistics
from hybridmem.weights import Delta, LowRank

# The ridge is the mean singular value of the deltas, plus this share of G's mean eigenvalue.
_RIDGE_SHARE = 0.4
_WIDEST = 4.0
_BACK_OFF = (1.0, 0.85, 0.7, 0.5, 0.25, 0.1)


@dataclass
class Sums:
    """S and G for one matrix."""

    delta: Tensor
    keys: Tensor
    """G itself, or with `factored` the rows F of `G = F.T @ F`."""
    factored: bool = False

    @classmethod
    def empty(cls, outputs: int, inputs: int) -> "Sums":
        return cls(torch.zeros(outputs, inputs, dtype=torch.float64), torch.zeros(inputs, inputs, dtype=torch.float64))

    @classmethod
    def stacked(cls, sessions: Iterable[tuple[Factors, float]]) -> "Sums":
        """Sum weighted deltas whose ranks add up to less than the matrix's width, without forming G."""
        terms = [(factors.term(), math.sqrt(weight)) for factors, weight in sessions]
        a = torch.cat([term.a * root for term, root in terms])
        b = torch.cat([term.b * root for term, root in terms], dim=1)
        return cls(b @ a, a, factored=True)

    def add(self, factors: Factors, weight: float) -> None:
        """Add a session, or take it away with a negative weight. Nothing is rounded, if weights are in quarters."""
        a, b = factors.term()
        self.delta.add_(b @ a, alpha=weight)
        self.keys.add_(a.T @ a, alpha=weight)


def promote(delta: Tensor, keys: Tensor, factored: bool, rank: float) -> Tensor:
    """Compute `S @ inverse(I + G / ridge)` from the fields of `Sums`. `rank` is the sum of the deltas' ranks."""
    trace = keys.square().sum() if factored else keys.diagonal().sum()
    ridge = (trace * (1 / rank + _RIDGE_SHARE / delta.shape[1])).clamp_min(1e-30)
    system = (keys @ keys.T if factored else keys) / ridge
    system.diagonal().add_(1.0)
    root, _ = torch.linalg.cholesky_ex(system)
    if factored:
        # Woodbury's identity.
        return delta - delta @ keys.T @ torch.cholesky_solve(keys / ridge, root)
    return torch.cholesky_solve(delta.T, root).T


def promote_session(model: Model, name: str, delta: Tensor) -> Tensor:
    """Promote one session's dense delta, differentiably, for meta-training. Its keys count as constants."""
    statistics = KeyStatistics(*(part.to(delta.dtype) for part in model.statistics[name]))
    whitened = deltas.to_whitened(delta, statistics)
    keys = deltas.factorise(whitened.detach(), model.config.delta_rank).a
    return model.config.sleep.promote * deltas.from_whitened(promote(whitened, keys, True, len(keys)), statistics)


def to_lora(model: Model, name: str, sums: Sums, rank: float) -> LowRank:
    """Promote one matrix's sums, and cut the result to the rank of the promoted LoRA."""
    delta = sums.delta.to(model.device, torch.float32)
    keys = sums.keys.to(model.device, torch.float32)
    kept = min(model.config.sleep.promoted_rank, math.ceil(rank))
    a, b = deltas.factorise(promote(delta, keys, sums.factored, rank), kept)
    return LowRank(deltas.from_whitened(a, model.statistics[name]).cpu(), b.cpu())


Loss = Callable[[Delta], float]


@dataclass(frozen=True)
class ScaleSearch:
    """Finds the scale at which a LoRA has the lowest loss on held-out text, as far as general text allows."""

    held_out_loss: Loss | None
    general_loss: Loss
    progress: Progress

    def add(self, settled: Delta, lora: Delta, guess: float, room: float) -> tuple[Delta, float]:
        """Add `lora` to `settled` at its best scale, at which both together cost general text at most `room` nats.

        Both losses are close to parabolas in the scale, so two probes place them. The search goes up to four times
        `guess`, and with no held-out text `guess` stands. The scale is 0 if every other does harm.
        """

        def at(scale: float) -> Delta:
            scaled = {name: weights.halve(term) for name, term in weights.scale(lora, scale).items()}
            return weights.add([settled, scaled])

        def rise(loss: Loss, scale: float) -> float:
            self.progress("Finding the scale", 0, 1)
            return loss(at(scale)) - loss(settled)

        def parabola(loss: Loss, scales: Tensor) -> Tensor:
            step = _WIDEST * guess / 3
            near = rise(loss, step)
            far = rise(loss, 2 * step)
            return (4 * near - far) / (2 * step) * scales + (far - 2 * near) / (2 * step**2) * scales**2

        room -= self.general_loss(settled) - self.general_loss({})
        best = guess
        if self.held_out_loss is not None:
            scales = torch.linspace(0, _WIDEST * guess, 61)
            held_out = parabola(self.held_out_loss, scales)
            allowed = parabola(self.general_loss, scales) <= room
            best = float(scales[held_out.where(allowed, math.inf).nan_to_num(math.inf).argmin()])
        for share in _BACK_OFF:
            if rise(self.general_loss, share * best) <= room:
                return at(share * best), share * best
        return settled, 0.0
