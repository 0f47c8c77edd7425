"""How one fast matrix learns. The config gives a first rule, and meta-training improves on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from hybridmem.config import FastConfig
from hybridmem.model.whitening import KeyStatistics

CUES = 5
_MOST_EMPHASIS = 3.0


class Emphasis(NamedTuple):
    """How strongly each token is written. Most tokens add more noise to the weights than they are worth."""

    cues: Tensor
    """[CUES]: a weight for each of the things that `weigh` knows of a token."""
    probe: Tensor
    """[in]: a weight for each feature of its key."""
    rarity: Tensor
    """[vocabulary], from 0 for everyday tokens to about 1."""

    def weigh(self, standard_keys: Tensor, ids: Tensor, targets: Tensor, loss: Tensor) -> Tensor:
        seen, wanted = self.rarity[ids], self.rarity[targets.clamp_min(0)]
        size = standard_keys.square().mean(-1).add(1e-3).log()
        cues = torch.stack([seen, wanted, seen * wanted, loss.log1p() - 1, size], dim=-1)
        strength = cues @ self.cues + standard_keys @ self.probe
        return (_MOST_EMPHASIS * torch.tanh(strength / _MOST_EMPHASIS)).exp()


class Rule(NamedTuple):
    rate: Tensor
    momentum: Tensor
    decay: Tensor
    whitening: KeyStatistics | None
    emphasis: Emphasis | None = None

    def condition(self, keys: Tensor, ids: Tensor, targets: Tensor, loss: Tensor) -> Tensor:
        """The keys that a step is written to."""
        if self.whitening is None:
            return keys
        standard = self.whitening.standardise(keys.to(self.rate.dtype))
        whitened = self.whitening.whiten(standard)
        if self.emphasis is not None:
            whitened = whitened * self.emphasis.weigh(standard, ids, targets, loss)[..., None]
        return whitened.to(keys.dtype)


def plain(config: FastConfig, statistics: KeyStatistics) -> Rule:
    rate, momentum, decay = statistics.deviation.new_tensor([config.rate, config.momentum, config.decay])
    return Rule(rate, momentum, decay, statistics if config.whiten else None)
