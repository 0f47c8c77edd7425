"""What the inputs of a fast matrix (its keys) look like on generic text."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_SINK_DIRECTIONS = 8


class KeyStatistics(NamedTuple):
    """The damped covariance as `D (I + V (spread - 1) V^T) D`, with `D = diag(deviation)` and `V = directions`."""

    deviation: Tensor
    directions: Tensor
    spread: Tensor
    sinks: Tensor
    """Orthonormal columns that span the keys of a sequence's first token."""

    def correction(self, along: Tensor) -> Tensor:
        """Compute how far the inverse moves a standardised key along each direction, from its products with them."""
        # Twice by the root, so that a step still goes downhill once training has moved the directions.
        root = self.spread**-0.5 - 1
        return (2 * along + along * root @ (self.directions.T @ self.directions)) * root

    def colour(self, rows: Tensor) -> Tensor:
        """Multiply `rows` by a square root of the covariance."""
        rows = rows * self.deviation
        return rows + (rows @ self.directions * (self.spread**0.5 - 1)) @ self.directions.T


def estimate(keys: Tensor, first_keys: Tensor, rank: int, damping: float) -> KeyStatistics:
    """Estimate from ordinary tokens' keys, [tokens, features], and first tokens', led by the chat template's."""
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
