"""The statements that sleep may rehearse, each with its surprise."""

import re
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hybridmem.english import sentences
from hybridmem.records import TELLERS, Episode
from hybridmem.trace import Trace

_INTERJECTION = re.compile(r"[A-Za-z]+(?: [a-z]+)?[,!]")


@dataclass(frozen=True)
class Statement:
    text: str
    surprise: Tensor
    """Of each of its tokens."""
    updates: bool = False
    """Whether it seems to give a known fact a new value, which matters however little it surprises."""
    date: str = ""
    loss: Tensor = field(default_factory=lambda: torch.zeros(0))
    """Of each of its tokens, in nats."""


def extract(episode: Episode, trace: Trace) -> list[Statement]:
    turns, ends = trace.places.unbind(1)
    weighted, statements = trace.weighted_surprise, []
    for index, turn in enumerate(episode.turns):
        if turn.role not in TELLERS:
            continue
        own = turns == index
        surprise, loss, own_ends = weighted[own], trace.loss[own], ends[own]
        for start, end, text in sentences.statements(turn.content):
            # How a remark will open ("Haha,") is hard to predict, and says nothing.
            start = found.end() if (found := _INTERJECTION.match(turn.content, start, end)) else start
            first, last = torch.searchsorted(own_ends, torch.tensor([start, end]), right=True).tolist()
            statements.append(Statement(text, surprise[first:last], False, episode.time(index), loss[first:last]))
    return statements
