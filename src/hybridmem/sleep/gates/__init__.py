"""A gate scores an episode's notes. `decide` spends any budget on the best of them, whichever gate it is."""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hybridmem.config import SleepConfig
from hybridmem.errors import InputError
from hybridmem.model.llama import Model
from hybridmem.model.trace import Trace
from hybridmem.records import Action, Episode, Note, StatementDecision
from hybridmem.sleep import surprise
from hybridmem.sleep.gates import signals
from hybridmem.sleep.gates.context import Context, Template
from hybridmem.sleep.statements import Statement, extract
from hybridmem.store import terms


class Gate(NamedTuple):
    score: Callable[[Sequence[Statement], Context], list[float]]
    floored: bool = False
    """Whether it drops what barely surprises, even with budget to spare. The others only rank."""
    averages: bool = False
    """Whether a merged adapter is averaged with the one before, as SuRe's slow weights are."""


GATES = {
    "claim-surprise": Gate(signals.claim_surprise, floored=True),
    "surprise": Gate(signals.peak_surprise, floored=True),
    "sure": Gate(signals.peak_surprise, floored=True, averages=True),
    "self-report": Gate(signals.self_report),
    "reservoir": Gate(signals.reservoir),
    "frequency": Gate(signals.frequency),
    "recency": Gate(signals.recency),
    "amac": Gate(signals.amac),
    "hindsight": Gate(signals.hindsight),
}


def choose(name: str) -> Gate:
    if name not in GATES:
        raise InputError(f"There is no gate {name!r}. Choose from: {', '.join(GATES)}.")
    return GATES[name]


def judge(
    base: Model, template: Template, episode: Episode, trace: Trace, notes: Sequence[Note]
) -> list[StatementDecision]:
    """Decide by the config's gate, for each of an episode's notes, whether an adapter is to recite it."""
    if not notes:
        return []
    config = base.config.sleep
    statements = extract(trace, notes)
    context = Context(base, template, random.Random(f"{base.config.seed} {episode.digest}"))
    return decide(statements, choose(config.gate).score(statements, context), config, episode.is_document)


def decide(
    statements: Sequence[Statement], scores: Sequence[float], config: SleepConfig, document: bool = False
) -> list[StatementDecision]:
    """Keep the statements with the highest scores, down to the floor of surprise and within the budgets."""
    decisions: dict[int, StatementDecision] = {}
    kept: set[tuple[str, ...]] = set()
    floor = config.min_surprise if choose(config.gate).floored else -math.inf
    room = (document and config.document_characters) or math.inf
    for index in sorted(range(len(statements)), key=lambda index: -scores[index]):
        text = statements[index].text
        action: Action = "drop"
        key = tuple(terms.words(text))
        if key in kept:
            action = "merge"
            reason = "said more than once"
        elif surprise.peak(statements[index].surprise) < floor:
            reason = f"its surprise is under the floor of {floor:g}"
        elif len(kept) >= (config.budget or math.inf):
            reason = f"outside the budget of {config.budget}"
        elif room <= 0:
            reason = f"outside a document's budget of {config.document_characters} characters"
        else:
            action = "promote"
            reason = "new"
            room -= len(text)
            kept.add(key)
        decisions[index] = StatementDecision(text, action, scores[index], reason)
    return [decisions[index] for index in range(len(statements))]
