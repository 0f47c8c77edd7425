"""What the inputs of a fast matrix (its keys) look like on generic text."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_SINK_DIRECTIONS = 8
# As a root mean square, in standard deviations.
_LARGEST_KEY = 3.0


class KeyStatistics(NamedTuple):
    """The damped covariance as `D (I + V (spread - 1) V^T) D`, with `D = diag(deviation)` and `V = directions`."""

    deviation: Tensor
    directions: Tensor
    spread: Tensor
    sinks: Tensor
    """Orthonormal columns that span the keys of a sequence's first token."""

    def standardise(self, keys: Tensor) -> Tensor:
        """In standard deviations, with outliers scaled back so that a first token cannot own a step."""
        keys = keys / self.deviation
        return keys * _LARGEST_KEY * keys.square().mean(-1, keepdim=True).clamp_min(_LARGEST_KEY**2).rsqrt()

    def whiten(self, standard: Tensor) -> Tensor:
        """Standardised keys, as if the raw ones were multiplied by the inverse covariance."""
        # Twice by the root, so that a step still goes downhill once training has moved the directions.
        return self._stretch(self._stretch(standard, -0.5), -0.5) / self.deviation

    def colour(self, rows: Tensor) -> Tensor:
        """`rows` times a square root of the covariance."""
        return self._stretch(rows * self.deviation, 0.5)

    def _stretch(self, x: Tensor, power: float) -> Tensor:
        return x + (x @ self.directions * (self.spread**power - 1)) @ self.directions.T


def estimate(keys: Tensor, first_keys: Tensor, rank: int, damping: float) -> KeyStatistics:
    """From [tokens, features] keys of ordinary tokens, and those of first tokens, led by the chat template's."""
    # Keys differ in scale from layer to layer, so the damping is a share of their mean variance.
    damping = damping * float(keys.square().mean().clamp_min(1e-30))
    deviation = (keys.square().mean(0) + damping).sqrt()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, singular, directions = torch.svd_lowrank(keys / deviation, q=min(2 * rank + 8, *keys.shape), niter=4)
    directions = directions[:, :rank]
    spread = singular[:rank] ** 2 / len(keys) + damping * deviation**-2 @ directions**2
    common = torch.linalg.svd(F.normalize(first_keys, dim=-1), full_matrices=False).Vh[: _SINK_DIRECTIONS - 1]
    sinks = torch.linalg.qr(torch.cat([first_keys[:1], common]).T).Q
    return KeyStatistics(deviation, directions.contiguous(), spread, sinks.contiguous())
