"""Fits the weights of the `hindsight` gate, given which statements were later needed."""

import torch
import torch.nn.functional as F

_RIDGE = 1e-3


def fit(features: torch.Tensor, groups: list[set[int]]) -> torch.Tensor:
    """Fit a logistic model. A group costs only the chance that all of it is dropped, since any one statement does."""
    weights = torch.zeros(features.shape[1], requires_grad=True)
    idle = sorted(set(range(len(features))).difference(*groups))
    optimiser = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        dropped = F.logsigmoid(-features @ weights)
        missed = torch.stack([dropped[[*group]].sum() for group in groups]).clamp_max(-1e-9)
        total = -(dropped[idle].sum() + (-missed.expm1()).log().sum()) / len(features) + _RIDGE * weights.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return weights.detach()
