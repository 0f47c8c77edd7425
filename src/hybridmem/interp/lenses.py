"""Reads the residual stream as tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hybridmem.interp import runs
from hybridmem.model import llama
from hybridmem.model.llama import Model

_NUDGE = 0.1


def logit(model: Model, residual: Tensor) -> Tensor:
    """Give the logits that the model would, if it ended here."""
    return llama.head(model, residual[None])[0]


class Jacobian:
    """Sends a vector through the mean Jacobian of the last residual with respect to a layer's, and unembeds it.

    The mean is over the positions of some general text. Only its product with the vector is needed, which a central
    difference gives without forming the matrix.
    """

    @torch.no_grad()
    def __init__(self, model: Model, general: Sequence[int]) -> None:
        self._x = runs.prefix(model, general)

    @torch.no_grad()
    def __call__(self, model: Model, layer: int, residual: Tensor) -> Tensor:
        def nudged(sign: float) -> Tensor:
            def edit(at: int, site: str, value: Tensor) -> Tensor:
                if (at, site) != (layer, "residual"):
                    return value
                # The first token is the sink, whose residual is like no other's.
                return torch.cat([value[:1], value[1:] + sign * _NUDGE * residual])

            return runs.suffix(model, self._x, edit)[0][1:].mean(0)

        return logit(model, (nudged(1) - nudged(-1)) / (2 * _NUDGE))


def rank(logits: Tensor, token: int) -> int:
    return int((logits > logits[token]).sum()) + 1
