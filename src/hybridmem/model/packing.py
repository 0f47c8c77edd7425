"""Runs many short sequences as one row, in which an opening that they share stands only once.

Matrix products then see no padding and no repeats. Only attention needs the sequences apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hybridmem.kernels.reference import Sinks
from hybridmem.model import llama
from hybridmem.model.cache import send
from hybridmem.model.llama import Model
from hybridmem.model.read import pad


@dataclass(frozen=True)
class Pack:
    ids: Tensor
    """[1, tokens]"""
    positions: Tensor
    rows: Tensor
    """[sequences, longest]: where each sequence's tokens stand. Padding comes last, where no real token sees it."""
    owners: Tensor
    """[tokens]: a place in the flattened `rows` that holds each token."""


def pack(sequences: Sequence[Sequence[int]], device: torch.device) -> Pack:
    longest = max(map(len, sequences))
    places: dict[tuple[int, int], int] = {}
    rows: list[list[int]] = []
    owners: list[int] = []
    for number, sequence in enumerate(sequences):
        row = [-1]
        for position, token in enumerate(sequence):
            row.append(places.setdefault((row[-1], token), len(places)))
            if row[-1] == len(owners):
                owners.append(number * longest + position)
        rows.append(row[1:])
    owned = send(owners, device)
    return Pack(
        send([[token for _, token in places]], device), owned[None] % longest, send(pad(rows)[0], device), owned
    )


def pick(x: Tensor, index: Tensor) -> Tensor:
    """Take `x[0, index]`, with a backward pass that adds in a fixed order, as a digest needs."""
    return F.embedding(index, x[0])


def run(model: Model, layers: range, x: Tensor, packed: Pack) -> Tensor:
    """Run the layers on `x`, which is [1, tokens, features]."""
    count, longest = packed.rows.shape

    def spread(heads: Tensor) -> Tensor:
        return pick(heads.transpose(1, 2).flatten(2), packed.rows).unflatten(-1, (heads.shape[1], -1)).transpose(1, 2)

    def attend(
        query: Tensor, key: Tensor, value: Tensor, start: Tensor, window: int, sinks: Sinks | None, *_: int
    ) -> Tensor:
        key = spread(key)
        value = spread(value)
        first = slice(model.config.sinks)
        sinks = sinks and Sinks(spread(sinks.query), key[:, :, first], value[:, :, first])
        output = model.ops.window_attention(spread(query), key, value, start.expand(count), window, sinks)
        output = pick(output.transpose(1, 2).reshape(1, count * longest, -1), packed.owners)
        return output.view(1, -1, query.shape[1], query.shape[3]).transpose(1, 2)

    span = llama.Span([0], [x.shape[1]], packed.owners.new_zeros(1), *llama.rotations(model, packed.positions, longest))
    apart = replace(model, ops=replace(model.ops, window_attention=attend))
    mixed = x.is_cpu and not model.quantised and any(weight.dtype != x.dtype for weight in model.weights.values())
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        return llama.blocks(apart, layers, x, span, [None] * len(layers))[0]


def run_prefix(model: Model, packed: Pack) -> Tensor:
    return run(model, model.prefix, llama.embed(model, packed.ids), packed)
