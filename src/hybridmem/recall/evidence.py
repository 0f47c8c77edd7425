"""Chooses what of the archive bears on a question."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from hybridmem.english import sentences, words
from hybridmem.recall import relevance
from hybridmem.recall.attribution import Known
from hybridmem.records import CUE, Hit

# A topic is the base's guess, so the word itself counts for more.
_TOPIC = 0.8
# Code has nearly every word somewhere, so prose comes first unless the question is about code.
_CODE, _ABOUT_CODE = 0.7, words.stems("function method class module defined implemented source variable constant")

Wanted = Mapping[str, float]
"""The stems of a question, each with its share of the whole. Rare ones have more."""


@dataclass(frozen=True)
class Evidence:
    hit: Hit
    text: str
    """The passage, less its questions and superseded statements."""
    best: str
    """Its statement that has most of the question."""
    coverage: float
    """The share of the question that the passage has, in its words or the topics of its facts."""
    fit: float
    """The mean of that and the best statement's own share."""


def wanted(question: str, rarity: Callable[[str], float]) -> Wanted:
    weights = {
        stem: rarity(word)
        for word in words.content(question)[:64]
        if (stem := words.stem(word)) not in relevance.ASKING
    }
    return {stem: weight / sum(weights.values()) for stem, weight in weights.items()}


def coverage(asked: Wanted, statements: Iterable[str], known: Known) -> float:
    offered, topics = set[str](), set[str]()
    for statement in statements:
        offered |= words.stems(statement)
        topics |= known.topics.get(words.key(statement), set())
    return round(
        sum(share * (1.0 if stem in offered else _TOPIC * (stem in topics)) for stem, share in asked.items()), 6
    )


def rank(question: str, asked: Wanted, hits: Iterable[Hit], known: Known) -> list[Evidence]:
    """Best first. Of two that fit the question alike, the later one comes first, since it may be an update."""
    found: dict[str, Evidence] = {}
    about_code = not _ABOUT_CODE.isdisjoint(asked)
    for hit in sorted(hits, key=lambda hit: (hit.date, hit.number), reverse=True):
        said = [text for _, _, text in sentences.statements(hit.text) if words.key(text) not in known.stale]
        around = words.stems(hit.text)
        related = {text: around | known.topics.get(words.key(text), set()) for text in said}
        if fitting := [text for text in said if not relevance.is_about_another(question, text, related[text])]:
            best = max(reversed(fitting), key=lambda text: coverage(asked, [text], known))
            whole, text = coverage(asked, fitting, known), sentences.join(said)
            fit = (whole + coverage(asked, [best], known)) / 2 * (_CODE if hit.code != about_code else 1)
            found.setdefault(text, Evidence(hit, text, best, whole, fit))
    return sorted((one for one in found.values() if one.coverage), key=lambda one: -one.fit)


def within(ranked: Sequence[Evidence], budget: int, count: Callable[[str], int]) -> list[Evidence]:
    """The best that fit in `budget` tokens, leaving out those that have under half of what the first has."""
    chosen: list[Evidence] = []
    for one in ranked:
        if not chosen and count(one.text) > budget:
            one = replace(one, text=one.best)
        if 2 * one.fit > ranked[0].fit and (size := count(one.text)) <= budget:
            chosen.append(one)
            budget -= size
    return chosen


def quotation(one: Evidence) -> str:
    if one.hit.code:
        return f"In {one.hit.source}: {one.best}"
    return one.best if sentences.split_speaker(one.best)[0] else CUE + one.best


def prompt(question: str, chosen: Sequence[Evidence]) -> str:
    """The best evidence comes last, next to the question."""
    notes = "\n".join(f"- {one.text}" for one in reversed(chosen))
    return f"Here is what I told you earlier:\n{notes}\n\nUsing only that, answer briefly: {question}"


def supports(chosen: Sequence[Evidence], question: str, answer: str) -> list[Evidence]:
    """Those that the answer rests on. It must have what stands out in the best statement, and no name of its own."""
    given, asked = words.stems(answer), words.stems(question)

    def names(text: str) -> set[str]:
        return {words.stem(word) for word in words.content(text) if not word.islower() and not text.startswith(word)}

    def news(text: str) -> set[str]:
        fresh = [stem for stem in map(words.stem, words.content(text)) if stem not in asked]
        return names(text) - asked or set(fresh[-1:])

    invented = names(answer) - asked - words.stems(" ".join(one.text for one in chosen))
    # A rival is as good a match with another value, which the best one has overtaken.
    rivals = (news(one.best) - words.stems(chosen[0].text) for one in chosen[1:] if one.fit == chosen[0].fit)
    if invented or not news(chosen[0].best) <= given or any(rival & given for rival in rivals):
        return []
    return [one for one in chosen if one is chosen[0] or news(one.best) & given]
