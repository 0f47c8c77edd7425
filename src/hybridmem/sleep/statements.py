"""The statements that sleep may rehearse, each with its surprise."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from hybridmem.english import claims, sentences
from hybridmem.records import TELLERS, Episode
from hybridmem.trace import Trace

_INTERJECTION = re.compile(r"[A-Za-z]+(?: [a-z]+)?[,!]")
_WORD = re.compile(r"[A-Za-z]+|\S")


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
    overtaken: bool = False
    """Whether a later statement of its episode seems to replace it."""


def extract(episode: Episode, trace: Trace) -> list[Statement]:
    turns, ends = trace.places.unbind(1)
    statements = []
    for index, turn in enumerate(episode.turns):
        if turn.role not in TELLERS:
            continue
        own = turns == index
        loss, own_ends = trace.loss[own], ends[own]
        surprise = trace.surprise[own] * loss * _by_word(trace.rarity[own], own_ends, turn.content)
        for start, end, text in sentences.statements(turn.content):
            # How a remark will open ("Haha,") is hard to predict, and says nothing.
            start = found.end() if (found := _INTERJECTION.match(turn.content, start, end)) else start
            first, last = torch.searchsorted(own_ends, torch.tensor([start, end]), right=True).tolist()
            statements.append(Statement(text, surprise[first:last], False, episode.time(index), loss[first:last]))
    return statements


def flag_updates(found: Sequence[Statement], known: Sequence[str]) -> list[Statement]:
    said = [*known, *(statement.text for statement in found)]
    return [
        replace(
            statement,
            updates=any(claims.replaces(old, statement.text, 0.0) for old in said[:at]),
            overtaken=any(claims.replaces(statement.text, new, 0.0) for new in said[at + 1 :]),
        )
        for at, statement in enumerate(found, len(known))
    ]


def _by_word(rarity: Tensor, ends: Tensor, text: str) -> Tensor:
    """Each token is as rare as the rarest of its word, since a rare word often begins with a common piece."""
    starts = torch.tensor([match.start() for match in _WORD.finditer(text)], dtype=ends.dtype)
    words = torch.searchsorted(starts, ends)
    return rarity.new_zeros(len(starts) + 1).scatter_reduce(0, words, rarity, "amax")[words]
