"""Muon: momentum, with each matrix's update made nearly orthogonal.

`torch.optim.Muon` works on one matrix at a time in bf16, which on a CPU without bf16 units costs more than the
rest of a rehearsal step. This is the same rule in fp32, on all matrices of a shape at once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Keller Jordan's quintic, which lifts small singular values as fast as it can.
_LINEAR = 3.4445
_CUBIC = -4.7750
_QUINTIC = 2.0315
_ITERATIONS = 5


class Muon:
    def __init__(self, parameters: Sequence[Tensor], decay: float = 0.0) -> None:
        self._decay = decay
        self._groups: dict[torch.Size, list[Tensor]] = {}
        for parameter in parameters:
            self._groups.setdefault(parameter.shape, []).append(parameter)
        self._averages = {shape: group[0].new_zeros(len(group), *shape) for shape, group in self._groups.items()}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Take a step. `rate` is on AdamW's scale: an update's root mean square is about a fifth of it."""
        for shape, group in self._groups.items():
            gradients = torch.stack([parameter.grad for parameter in group if parameter.grad is not None])
            ahead = gradients.lerp(self._averages[shape].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM)
            updates = _orthogonalise(ahead.mT).mT if shape[0] > shape[1] else _orthogonalise(ahead)
            for parameter, update in zip(group, updates, strict=True):
                parameter.mul_(1 - rate * self._decay).sub_(update, alpha=0.2 * rate * max(shape) ** 0.5)


def _orthogonalise(wide: Tensor) -> Tensor:
    wide = wide / torch.linalg.matrix_norm(wide, keepdim=True).clamp_min(1e-7)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.mT
        wide = wide.baddbmm(gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), wide, beta=_LINEAR)
    return wide
