"""Shares a fixed number of examples among older facts, so that a sleep's cost does not grow with the history."""

import math
import random
from collections.abc import Collection, Sequence

from hybridmem.config import SleepConfig
from hybridmem.english import words
from hybridmem.records import Fact

FACTS_FOR_EACH_RANK = 4
_FEWEST = 3
# As multiples of an ordinary share. A new fact is learned mostly at the cost of those that look like it.
_FADING, _NEIGHBOUR = 4.0, 2.0


def shares(
    old: Sequence[Fact], new: Sequence[Fact], fading: Collection[str], config: SleepConfig, rng: random.Random
) -> dict[str, int]:
    """How many examples each gets, by its text. When there is not room for all, a weighted sample gets them."""
    fresh = {stem for fact in new for stem in words.stems(" ".join([fact.text, *fact.topics[:6]]))}
    weights = {
        fact.text: _FADING if fact.text in fading else _NEIGHBOUR if words.stems(fact.text) & fresh else 1.0
        for fact in old
    }
    chosen = sorted(weights, key=lambda text: rng.expovariate(weights[text]))[: config.replay // _FEWEST]
    spare, total = config.replay - _FEWEST * len(chosen), sum(weights[text] for text in chosen)
    most = {text: config.questions if text in fading else max(1, config.questions // 2) for text in chosen}
    return {text: min(most[text], _FEWEST + int(spare * weights[text] / total)) for text in chosen}


def rank(facts: int, config: SleepConfig) -> int:
    """Of the recall part. It grows in steps of `sleep.rank`."""
    steps = max(1, math.ceil(facts / (FACTS_FOR_EACH_RANK * config.rank)))
    return max(config.rank, min(steps * config.rank, config.max_rank))
