"""Makes a session's fast weights small, and safe to use in another session.

A stored delta is whitened: it acts on keys that have been scaled to unit covariance on general text. Its size in any
direction is then the size of the change that it makes there.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem import weights
from hybridmem.model.whitening import KeyStatistics
from hybridmem.weights import LowRank

_SPARE_DIRECTIONS = 8
_LARGEST_LEVEL = 127
# The products of two steps are then multiples of 2^-36, which float64 adds without rounding up to 2^17.
_FINEST_EXPONENT = -18


class Factors(NamedTuple):
    """A whitened delta `b @ a` in 8 bits, so that sums of deltas are exact in any order."""

    a: Tensor
    b: Tensor
    step: Tensor
    """What one level is worth. It is a power of two."""

    def term(self) -> LowRank:
        return LowRank(self.a * self.step, self.b * self.step)


def to_whitened(delta: Tensor, statistics: KeyStatistics) -> Tensor:
    """Express a delta for whitened keys, less its effect on the attention sink."""
    return statistics.colour(_without_sinks(delta, statistics))


def from_whitened(rows: Tensor, statistics: KeyStatistics) -> Tensor:
    """Undo `to_whitened`."""
    along = rows @ statistics.directions * (statistics.spread**-0.5 - 1)
    return _without_sinks((rows + along @ statistics.directions.T) / statistics.deviation, statistics)


def _without_sinks(rows: Tensor, statistics: KeyStatistics) -> Tensor:
    """Project out the keys of a sequence's first token, which are hundreds of times the usual size.

    Within a session that token's cache entry predates every step. In the next one it would pass through the delta,
    and wreck the sink.
    """
    return rows - rows @ statistics.sinks @ statistics.sinks.T


def factorise(matrix: Tensor, rank: int) -> LowRank:
    """Approximate a matrix by its leading singular vectors, each side scaled by the roots of the singular values."""
    basis = weights.leading_directions(matrix, 2 * rank + _SPARE_DIRECTIONS)
    rows = basis.T @ matrix
    _, directions = torch.linalg.eigh(rows @ rows.T)
    directions = directions[:, -rank:].flip(1)
    rows = directions.T @ rows
    roots = rows.norm(dim=1).sqrt().clamp_min(1e-12)
    return LowRank(rows / roots[:, None], basis @ directions * roots)


def compress(delta: Tensor, statistics: KeyStatistics, rank: int) -> Factors:
    """Whiten a delta, cut it to `rank`, and round it, on the CPU."""
    term = factorise(to_whitened(delta.float(), statistics), rank)
    largest = max(float(term.a.abs().max()), float(term.b.abs().max()), 1e-30)
    step = 2.0 ** max(math.ceil(math.log2(largest / _LARGEST_LEVEL)), _FINEST_EXPONENT)
    a, b = ((part / step).round().to("cpu", torch.int8).contiguous() for part in term)
    return Factors(a, b, torch.tensor(step))
