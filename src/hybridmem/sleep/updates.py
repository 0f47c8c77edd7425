"""Joins the tellings of one fact into a chain, so that only its latest value is rehearsed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hybridmem.english import claims, words
from hybridmem.records import Fact, chains

# The earlier tellings that a new one is compared with, and whose questions it takes over.
_DEPTH = 4


def alike(one: Fact, other: Fact) -> float:
    """The cosine of their topics. A subject is left out, since it is a topic of all that is said about it."""
    subjects = {
        words.stem(word) for fact in (one, other) if (claim := claims.parse(fact.text)) for word in claim.subject
    }
    first, second = (
        Counter(stem for topic in fact.topics if (stem := words.stem(topic)) not in subjects) for fact in (one, other)
    )
    product = sum(count * second[stem] for stem, count in first.items())
    return product / (math.hypot(*first.values()) * math.hypot(*second.values())) if product else 0.0


def link(known: Sequence[Fact], told: Sequence[Fact]) -> list[Fact]:
    """`told`, each in the chain that it continues or in a new one."""
    found, linked = chains(known), []
    same = {words.key(fact.text): fact.chain for fact in known}
    for fact in told:
        chain = same.get(words.key(fact.text)) or _continued(found, fact) or max(found, default=0) + 1
        linked.append(replace(fact, chain=chain))
        found[chain] = sorted([*found.get(chain, []), linked[-1]], key=lambda telling: telling.date)
        same[words.key(fact.text)] = chain
    return linked


def _continued(found: dict[int, list[Fact]], fact: Fact) -> int | None:
    matches = []
    for chain, tellings in found.items():
        for other in tellings[-_DEPTH:]:
            # An old export may be learned after a newer conversation.
            old, new = (fact, other) if fact.date < other.date else (other, fact)
            if claims.replaces(old.text, new.text, 1.0) and claims.replaces(
                old.text, new.text, likeness := alike(old, new)
            ):
                matches.append((len(words.stems(old.text) & words.stems(new.text)), likeness, chain))
    return max(matches)[-1] if matches else None


def current(facts: Sequence[Fact]) -> list[Fact]:
    """The latest telling of each chain. It takes over the questions that used to bring back an earlier value."""
    heads = []
    for tellings in chains(facts).values():
        head = tellings[-1]
        earlier = list({fact.text: fact for fact in tellings if fact.text != head.text}.values())[-_DEPTH:]
        questions = [question for fact in earlier for question in fact.questions]
        topics = [topic for fact in earlier for topic in dict.fromkeys([*fact.topics, *words.content(fact.text)])]
        heads.append(replace(head, questions=(*head.questions, *questions), topics=(*head.topics, *topics)))
    return heads
