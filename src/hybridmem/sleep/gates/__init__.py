"""A gate scores an episode's statements. `decide` spends the same budget on the best of them, whichever gate it is."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hybridmem.config import SleepConfig
from hybridmem.english import sentences, words
from hybridmem.errors import InputError
from hybridmem.records import Action, StatementDecision
from hybridmem.sleep.gates import counting, self_report, signals, surprise
from hybridmem.sleep.gates.context import Context
from hybridmem.sleep.statements import Statement


class Gate(NamedTuple):
    score: Callable[[Sequence[Statement], Context], list[float]]
    floored: bool = False
    """Whether it drops what barely surprises, even with budget to spare. The others only rank."""
    averages: bool = False
    """Whether the new recall part is averaged with the old, as SuRe's slow weights are."""


GATES = {
    "claim-surprise": Gate(signals.claim_surprise, floored=True),
    "surprise": Gate(surprise.peak, floored=True),
    "sure": Gate(surprise.peak, floored=True, averages=True),
    "self-report": Gate(self_report.score),
    "reservoir": Gate(counting.reservoir),
    "frequency": Gate(counting.frequency),
    "recency": Gate(counting.recency),
    "amac": Gate(signals.amac),
    "hindsight": Gate(signals.hindsight),
}


def choose(name: str) -> Gate:
    if name not in GATES:
        raise InputError(f"There is no gate {name!r}. Choose from: {', '.join(GATES)}.")
    return GATES[name]


def decide(
    statements: Sequence[Statement],
    scores: Sequence[float],
    known: set[str],
    config: SleepConfig,
    document: bool = False,
) -> list[StatementDecision]:
    """A decision for each statement, in order. `known` holds the `words.key` of every fact so far."""
    decisions: dict[int, StatementDecision] = {}
    kept: set[str] = set()
    floor = config.min_surprise if choose(config.gate).floored else -math.inf
    # A book's most surprising sentences are long, and all that is learned by rote disturbs other prose.
    room = config.document_characters if document else math.inf
    # If a fact's latest value missed the budget, a stale one would be taught in its place.
    ranks = [(one.overtaken, not one.updates, -score) for one, score in zip(statements, scores, strict=True)]
    for index in sorted(range(len(statements)), key=ranks.__getitem__):
        text, updates = statements[index].text, statements[index].updates
        action: Action = "drop"
        if (key := words.key(text)) in known or key in kept:
            action, reason = "merge", "already known"
        elif surprise.highest(statements[index]) < floor and not updates:
            reason = f"its surprise is under the floor of {floor:g}"
        elif floor > 0 and sentences.is_courtesy(text):
            reason = "a courtesy"
        elif document and not sentences.is_prose(text):
            reason = "not prose"
        elif len(kept) >= config.budget:
            reason = f"outside the budget of {config.budget}"
        elif room <= 0:
            reason = f"outside a document's budget of {config.document_characters} characters"
        else:
            action, reason, room = "promote", "an update" if updates else "new", room - len(text)
            kept.add(key)
        decisions[index] = StatementDecision(text, action, scores[index], reason)
    return [decisions[index] for index in range(len(statements))]
