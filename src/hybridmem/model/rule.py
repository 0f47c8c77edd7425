"""How one fast matrix learns. The config gives a first rule, and meta-training improves on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem.config import FastConfig
from hybridmem.kernels.reference import Ops
from hybridmem.model.whitening import KeyStatistics

CUES = 5
_MOST_EMPHASIS = 3.0
# As a root mean square, in standard deviations.
_LARGEST_KEY = 3.0


class Emphasis(NamedTuple):
    """How strongly each token is written. Most tokens add more noise to the weights than they are worth."""

    cues: Tensor
    """[CUES]: a weight for each of the things that `weigh` knows of a token, such as its loss and its rarity."""
    probe: Tensor
    """[in]: a weight for each feature of its key."""
    rarity: Tensor
    """[vocabulary], from 0 for everyday tokens to about 1."""

    def weigh(self, probed: Tensor, mean_square: Tensor, ids: Tensor, targets: Tensor, loss: Tensor) -> Tensor:
        """Compute each token's multiplier. `probed` and `mean_square` describe its standardised key."""
        seen = self.rarity[ids.clamp_min(0)]
        wanted = self.rarity[targets.clamp_min(0)]
        size = mean_square.add(1e-3).log()
        cues = torch.stack([seen, wanted, seen * wanted, loss.log1p() - 1, size], dim=-1)
        strength = cues @ self.cues + probed
        return (_MOST_EMPHASIS * torch.tanh(strength / _MOST_EMPHASIS)).exp()


class Rule(NamedTuple):
    rate: Tensor
    momentum: Tensor
    decay: Tensor
    whitening: KeyStatistics | None
    emphasis: Emphasis | None = None

    def condition(self, ops: Ops, keys: Tensor, ids: Tensor, targets: Tensor, loss: Tensor) -> Tensor:
        """Whiten and weigh the keys, which gives those that a step is written to."""
        if self.whitening is None:
            return keys
        deviation = self.whitening.deviation
        directions = self.whitening.directions
        basis = directions if self.emphasis is None else torch.cat([directions, self.emphasis.probe[:, None]], dim=1)
        along, mean_square = ops.project_keys(keys, deviation, basis)
        # Outliers are scaled back, so that a first token cannot own a step.
        strength = _LARGEST_KEY * mean_square.clamp_min(_LARGEST_KEY**2).rsqrt()
        if self.emphasis is not None:
            probed = along[..., -1]
            along = along[..., :-1]
            strength = strength * self.emphasis.weigh(probed * strength, mean_square * strength**2, ids, targets, loss)
        return ops.whiten(keys, deviation, directions, self.whitening.correction(along), strength)


def plain(config: FastConfig, statistics: KeyStatistics) -> Rule:
    rate, momentum, decay = statistics.deviation.new_tensor([config.rate, config.momentum, config.decay])
    return Rule(rate, momentum, decay, statistics if config.whiten else None)
