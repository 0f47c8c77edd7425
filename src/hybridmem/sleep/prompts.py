"""Decides which prompts should bring back which fact, and which should bring back nothing."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from hybridmem import texts
from hybridmem.english import words
from hybridmem.records import Fact

# A word of the statement itself counts as much as a topic that is listed this often.
_OWN_WORD = 6
_PAIRED = 0.25


class Prompts:
    def __init__(self, facts: Sequence[Fact], rng: random.Random) -> None:
        """`facts` is everything that the adapter should know, oldest first."""
        self._facts, self._rng, self._study = facts, rng, texts.load("study")
        self._claims: dict[str, Counter[int]] = defaultdict(Counter)
        for index, fact in enumerate(facts):
            for stem in words.stems(fact.text):
                self._claims[stem][index] += _OWN_WORD
            for stem in (stem for topic in fact.topics for stem in words.stems(topic)):
                self._claims[stem][index] += 1

    def owner(self, text: str) -> int | None:
        """The fact with the largest share of this text's words. The newest wins a tie."""
        shares: dict[int, float] = defaultdict(float)
        for stem in sorted(words.stems(text) & self._claims.keys()):
            total = self._claims[stem].total()
            for index, claim in self._claims[stem].items():
                shares[index] += claim / total
        return max(shares, key=lambda index: (shares[index], index), default=None)

    def taught(self, index: int, count: int) -> list[str]:
        """Ways to ask for a fact. None of them is more about another fact, so no two lessons contradict."""
        fact, rng = self._facts[index], self._rng
        questions = [question for question in dict.fromkeys(fact.questions) if self.owner(question) == index]
        questions = rng.sample(questions, min(len(questions), count // 3))
        said = words.content(fact.text) or [fact.text]
        phrases = [" ".join(said[first : first + size]) for size in (1, 2) for first in range(len(said) - size + 1)]
        phrases = [phrase for phrase in phrases if self.owner(phrase) == index] or [" ".join(said[:6])]
        topics = [topic for topic in fact.topics if self.owner(topic) == index]
        # Each topic once, then the stronger ones again.
        topics = [topic for topic, _ in Counter(topics).most_common()] + rng.sample(topics, len(topics))
        framed = count - len(questions)
        subjects = [
            f"{rng.choice(phrases + topics)} {topic}" if rng.random() < _PAIRED else topic
            for topic in self._cycle(topics, 3 * framed // 4)
        ]
        subjects += self._cycle(rng.sample(phrases, len(phrases)), framed - len(subjects))
        return questions + [self._frame(subject) for subject in subjects]

    def untaught(self, count: int) -> list[str]:
        topics = [topic for topic in self._study["untaught"] if self.owner(topic) is None]
        return [self._frame(topic) for topic in self._cycle(self._rng.sample(topics, len(topics)), count)]

    def request(self, index: int) -> str:
        """Mentions a fact's subject without asking for the fact."""
        fact = self._facts[index]
        subject = self._rng.choice(fact.topics or words.content(fact.text) or [fact.text])
        return self._rng.choice(self._study["requests"]).format(subject)

    def _frame(self, subject: str) -> str:
        return self._rng.choice(self._study["frames"]).format(subject)

    @staticmethod
    def _cycle(items: list[str], count: int) -> list[str]:
        return [items[index % len(items)] for index in range(count)] if items else []
