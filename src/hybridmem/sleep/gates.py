"""Gates score statements. `decide` spends an episode's budget on the best of them."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate

from hybridmem.config import SleepConfig
from hybridmem.english import words
from hybridmem.errors import InputError
from hybridmem.records import Action, StatementDecision
from hybridmem.sleep.statements import Statement

Gate = Callable[[Statement], float]

_MOMENTUM = 0.9


def surprise(statement: Statement) -> float:
    """The peak of Titans' running surprise. A mean would punish a fact for the plain words around it."""
    running = accumulate(
        statement.surprise.tolist(), lambda past, now: _MOMENTUM * past + (1 - _MOMENTUM) * now, initial=0.0
    )
    return max(running)


GATES: dict[str, Gate] = {"surprise": surprise}


def choose(name: str) -> Gate:
    if name not in GATES:
        raise InputError(f"There is no gate {name!r}. Choose from: {', '.join(GATES)}.")
    return GATES[name]


def decide(
    statements: Sequence[Statement], known: set[str], config: SleepConfig, document: bool = False
) -> list[StatementDecision]:
    """A decision for each statement, in order. `known` holds the `words.key` of every fact so far."""
    gate = choose(config.gate)
    scores = [gate(statement) for statement in statements]
    decisions: dict[int, StatementDecision] = {}
    kept: set[str] = set()
    # A book's most surprising sentences are long, and all that is learned by rote disturbs other prose.
    room = config.document_characters if document else math.inf
    for index in sorted(range(len(statements)), key=lambda index: (not statements[index].updates, -scores[index])):
        text = statements[index].text
        action: Action = "drop"
        if (key := words.key(text)) in known or key in kept:
            action, reason = "merge", "already known"
        elif scores[index] < config.min_surprise and not statements[index].updates:
            reason = f"under the floor of {config.min_surprise:g}"
        elif len(kept) >= config.budget:
            reason = f"outside the budget of {config.budget}"
        elif room <= 0:
            reason = f"outside a document's budget of {config.document_characters} characters"
        else:
            action, reason, room = (
                "promote",
                "an update" if statements[index].updates else "new and surprising",
                room - len(text),
            )
            kept.add(key)
        decisions[index] = StatementDecision(text, action, scores[index], reason)
    return [decisions[index] for index in range(len(statements))]
