"""Decides for each session whether it is promoted, merged with what is known, or left to decay.

The outcome depends on the set of sessions and not on their order, so forgetting one gives the memory that never had it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F

from hybridmem.config import SleepConfig
from hybridmem.model.trace import Trace
from hybridmem.records import Action, TraceSummary
from hybridmem.sleep import surprise

REPEAT = 0.5
"""From this cosine of their signatures, one session repeats another."""
_ROWS = 1024


class Verdict(NamedTuple):
    action: Action
    weight: float
    """On the session's delta, in quarters."""
    reason: str


def summarise(digest: str, trace: Trace) -> TraceSummary:
    """Reduce a trace to what `select` needs. `digest` stands for its text."""
    rank = max((len(factors.a) for factors in trace.delta.values()), default=0)
    return TraceSummary(digest, len(trace.ids), rank, surprise.worth(trace), surprise.signature(trace).hex())


def select(sessions: Sequence[TraceSummary], config: SleepConfig) -> list[Verdict]:
    """Weigh the sessions from the most surprising down, each by how much of it the ones before have not said."""
    # One with no delta comes last, since it makes nothing known.
    keys = [(not session.rank, -session.worth, session.digest) for session in sessions]
    order = sorted(range(len(sessions)), key=keys.__getitem__)
    overlaps = _overlaps([sessions[index] for index in order])
    room = config.sessions or math.inf
    verdicts = {}
    for index, overlap in zip(order, overlaps, strict=True):
        worth = sessions[index].worth
        weight = 1.0 if overlap < REPEAT else math.floor(4 * max(1 - overlap, 0.0)) / 4
        if not sessions[index].rank:
            verdict = Verdict("drop", 0.0, "its delta is empty or not finite")
        elif worth < config.min_surprise:
            verdict = Verdict("drop", 0.0, f"left to decay: its learnable surprise, {worth:.2f}, is under the floor")
        elif weight > room:
            verdict = Verdict("drop", 0.0, f"left to decay, outside the budget of {config.sessions} sessions")
        elif weight < 1:
            verdict = Verdict("merge", weight, f"{overlap:.0%} of what surprised in it is known")
        else:
            verdict = Verdict("promote", weight, f"its learnable surprise is {worth:.2f}")
        room -= verdict.weight
        verdicts[index] = verdict
    return [verdicts[index] for index in range(len(sessions))]


def _overlaps(sessions: Sequence[TraceSummary]) -> list[float]:
    """Give each session's highest cosine with any that stands before it."""
    if not sessions:
        return []
    joined = bytearray.fromhex("".join(session.signature for session in sessions))
    signatures = F.normalize(torch.frombuffer(joined, dtype=torch.int8).view(len(sessions), -1).float())
    overlaps = []
    for first in range(0, len(sessions), _ROWS):
        cosines = signatures[first : first + _ROWS] @ signatures[: first + _ROWS].T
        overlaps += cosines.tril(first - 1).amax(1).tolist()
    return overlaps
