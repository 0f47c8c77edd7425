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
# A question that names a speaker is mostly answered by what that speaker said.
_OTHER_SPEAKER = 0.6
_GROUNDED = 0.4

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
    speakers = {one.text: words.stems(sentences.split_speaker(one.best)[0]) for one in found.values()}
    if any(speaker & asked.keys() for speaker in speakers.values()):
        others = (found[text] for text, speaker in speakers.items() if speaker and not speaker & asked.keys())
        found |= {one.text: replace(one, fit=one.fit * _OTHER_SPEAKER) for one in others}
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


def prompt(question: str, passages: Sequence[str]) -> str:
    """The best passage comes last, next to the question."""
    notes = "\n".join(f"- {text}" for text in reversed(passages))
    return f"Here is what I told you earlier:\n{notes}\n\nUsing only that, answer briefly: {question}"


def is_grounded(question: str, answer: str, text: str) -> bool:
    """Whether the answer adds to the question, in good part with words of the text, and has no name of its own."""
    asked, offered = words.stems(question), words.stems(text)
    added = words.stems(answer) - asked
    return bool(added) and _names(answer) <= asked | offered and len(added & offered) >= _GROUNDED * len(added)


def supports(chosen: Sequence[Evidence], question: str, answer: str) -> list[Evidence]:
    """Those that the answer rests on. Of a terse statement, it must have what stands out."""
    given, asked, text = words.stems(answer), words.stems(question), " ".join(one.text for one in chosen)

    def news(said: str) -> set[str]:
        fresh = [stem for stem in map(words.stem, words.content(said)) if stem not in asked]
        return _names(said) - asked or set(fresh[-1:])

    if sentences.is_narrative(chosen[0].best) and not chosen[0].hit.code:
        shared = [len((given - asked) & words.stems(one.text)) for one in chosen]
        used = [one for one, count in zip(chosen, shared, strict=True) if count == max(shared)]
        fits = is_grounded(question, answer, text)
    else:
        used = [one for one in chosen if one is chosen[0] or news(one.best) & given]
        fits = _names(answer) <= asked | words.stems(text) and news(chosen[0].best) <= given
    # A rival is as good a match with another value, which the best one has overtaken.
    tied = (one for one in chosen[1:] if one.fit == chosen[0].fit and not sentences.split_speaker(one.best)[0])
    return used if fits and not any((news(one.best) - words.stems(chosen[0].text)) & given for one in tied) else []


def _names(text: str) -> set[str]:
    """And numbers."""
    found = (word for word in words.content(text) if not (word.islower() and word.isalpha()))
    return {words.stem(word) for word in found if not text.startswith(word)}
