"""Finds the fact behind an answer. It looks at a finished answer, so no stored text reaches the model."""

from collections.abc import Sequence, Set
from difflib import SequenceMatcher
from typing import NamedTuple

from hybridmem.english import times, words
from hybridmem.recall import relevance
from hybridmem.records import CUE, Fact, chains

_LEAST_SAID = 0.6


class Recalled(NamedTuple):
    fact: Fact
    sources: list[str]
    said: str
    """All of its tellings, since an update may leave out what it is about."""
    topics: str
    about: set[str]
    """The stems of its words and of its likeliest topics."""


def _recalled(told: Sequence[Fact]) -> Recalled:
    said, topics = " ".join(fact.text for fact in told), " ".join(topic for fact in told for topic in fact.topics)
    sources = list(dict.fromkeys(fact.episode for fact in told if fact.text == told[-1].text))
    return Recalled(told[-1], sources, said, topics, words.stems(said) | relevance.strong(topics))


class Known:
    """What a version was taught."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._current = list(map(_recalled, chains(facts).values()))
        self._words = [words.key(times.split_anchor(one.fact.text)[0]).split() for one in self._current]
        self.topics = {words.key(one.fact.text): words.stems(f"{one.said} {one.topics}") for one in self._current}
        """The stems that each current fact is about, by its `words.key`."""
        self.stale = {words.key(fact.text) for fact in facts} - self.topics.keys()
        self.episodes = {fact.episode for fact in facts}

    def covering(self, asked: Set[str]) -> list[Fact]:
        """The current facts that are about all of these stems, which a search for words may miss."""
        return [one.fact for one in self._current if asked and asked <= one.about]

    def continues(self, first: Recalled, name: str, asked: Set[str]) -> list[Recalled]:
        """The other current facts that have this name, and are about any of these stems."""
        named = words.stems(name)
        return [
            one for one in self._current if one is not first and asked & one.about and named <= words.stems(one.said)
        ]

    def behind(self, answer: str, cut_short: bool = False, question: str = "") -> Recalled | None:
        """The current fact that the answer recalls.

        One with a word that the fact lacks is an invention, unless that is the question's own word for its topic.
        """
        recalled = words.key(times.split_anchor(answer.removeprefix(CUE))[0]).split()
        if not answer.startswith(CUE) or " ".join(recalled) in self.stale:
            return None
        best, found, echoed = _LEAST_SAID, None, set(words.key(question).split())
        for candidate, whole in zip(self._current, self._words, strict=True):
            # The limit on tokens may have cut the last word in two.
            heard, said = (recalled[:-1], whole[: len(recalled) - 1]) if cut_short else (recalled, whole)
            extra = set(words.content(" ".join(set(heard) - set(said))))
            if heard and extra <= echoed and words.stems(" ".join(extra)) <= candidate.about:
                likeness = SequenceMatcher(None, said, heard, autojunk=False).ratio()
                best, found = (likeness, candidate) if likeness > best else (best, found)
        return found
