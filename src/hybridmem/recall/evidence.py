"""Chooses what of the archive bears on a question."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from hybridmem.english import sentences, words
from hybridmem.recall.attribution import Known
from hybridmem.records import Hit

_ASKING = words.stems("tell remind give recall said say told mentioned need want remembered forgot question")


@dataclass(frozen=True)
class Evidence:
    hit: Hit
    text: str
    """The passage, less its questions and superseded statements."""
    best: str
    """Its statement that has most of the question."""
    coverage: float
    """The share of the question's words that the passage has, or that are topics of its facts."""


def wanted(question: str) -> set[str]:
    return words.stems(question) - _ASKING


def coverage(question: str, statements: Iterable[str], known: Known) -> float:
    asked, offered = wanted(question), set[str]()
    topics: set[str] = set()
    for statement in statements:
        offered |= words.stems(statement)
        topics |= known.topics.get(words.key(statement), set())
    # A topic is the base's guess, so the word itself counts for more.
    return (len(asked & offered) + 0.8 * len(asked & topics - offered)) / max(len(asked), 1)


def rank(question: str, hits: Iterable[Hit], known: Known) -> list[Evidence]:
    """Best first. Of two that cover the question alike, the later one comes first, since it may be an update."""
    found = {}
    for hit in hits:
        said = [text for _, _, text in sentences.statements(hit.text) if words.key(text) not in known.stale]
        if said:
            best = max(reversed(said), key=lambda text: coverage(question, [text], known))
            found.setdefault(" ".join(said), Evidence(hit, " ".join(said), best, coverage(question, said, known)))
    return sorted(found.values(), key=lambda one: (one.coverage, one.hit.date, one.hit.number), reverse=True)


def within(ranked: Sequence[Evidence], budget: int, count: Callable[[str], int]) -> list[Evidence]:
    """The best that fit in `budget` tokens, leaving out those that have under half of what the first has."""
    chosen = []
    for one in ranked:
        if 2 * one.coverage > ranked[0].coverage and (size := count(one.text)) <= budget:
            chosen.append(one)
            budget -= size
    return chosen


def prompt(question: str, chosen: Sequence[Evidence]) -> str:
    """The best evidence comes last, next to the question."""
    notes = "\n".join(f"- {one.text}" for one in reversed(chosen))
    return f"Here is what I told you earlier:\n{notes}\n\nUsing only that, answer briefly: {question}"


def supports(chosen: Sequence[Evidence], question: str, answer: str) -> list[Evidence]:
    """Those that the answer rests on. It must have what stands out in the best statement, and no name of its own."""
    given, asked = words.stems(answer), words.stems(question)

    def news(text: str) -> set[str]:
        fresh = [word for word in words.content(text) if words.stem(word) not in asked]
        return set(
            map(words.stem, [word for word in fresh if not word.islower() and not text.startswith(word)] or fresh[-1:])
        )

    invented = {
        words.stem(word) for word in words.content(answer) if not word.islower() and not answer.startswith(word)
    }
    invented -= asked | words.stems(" ".join(one.text for one in chosen))
    if invented or not news(chosen[0].best) <= given:
        return []
    return [one for one in chosen if one is chosen[0] or news(one.best) & given]
