"""Where a sleep changed the weights. It is cheap enough for every sleep."""

from collections import defaultdict

import torch
from torch import Tensor

from hybridmem import weights
from hybridmem.model.llama import Model
from hybridmem.records import Snapshot
from hybridmem.weights import Delta

_NEURONS = 16


def take(model: Model, before: Delta, after: Delta) -> Snapshot:
    matrices = {}
    # For each neuron of a layer: the squared norms of its change and of its base weights.
    energies: dict[int, Tensor] = defaultdict(lambda: torch.zeros((), device=model.device))
    change = weights.add([after, weights.scale(before, -1)])
    for name, term in weights.move(change, model.device).items():
        squares = torch.stack([term.dense(), model.weights[f"{name}.weight"].float()]).square_()
        matrices[name] = round(float((squares[0].sum() / squares[1].sum()).sqrt()), 6)
        if ".mlp." in name:
            layer = int(name.split(".")[2])
            energies[layer] = energies[layer] + squares.sum(1 if name.endswith("down_proj") else 2)
    neurons = []
    for layer, (changed, base) in energies.items():
        shares, indices = (changed / base.clamp_min(1e-30)).sqrt().topk(min(_NEURONS, len(base)))
        for index, share in zip(indices.tolist(), shares.tolist(), strict=True):
            neurons.append((layer, index, round(share, 6)))
    return Snapshot(matrices, sorted(neurons, key=lambda neuron: -neuron[2])[:_NEURONS])
