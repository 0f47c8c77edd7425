"""Decides which prompts should bring back which fact, and which should bring back nothing."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from hybridmem import texts
from hybridmem.english import kinds, sentences, words
from hybridmem.records import Fact

# A word of the statement itself counts as much as a topic that is listed this often.
_OWN_WORD = 6
_PAIRED = 0.25


class Prompts:
    def __init__(self, facts: Sequence[Fact], rng: random.Random) -> None:
        """`facts` is everything that the adapter should know, oldest first."""
        facts = list(map(_without_look_alikes, facts))
        self._facts, self._rng, self._study = facts, rng, texts.load("study")
        self._claims: dict[str, Counter[int]] = defaultdict(Counter)
        for index, fact in enumerate(facts):
            for stem in words.stems(fact.text):
                self._claims[stem][index] += _OWN_WORD
            for stem in (stem for topic in fact.topics for stem in words.stems(topic)):
                self._claims[stem][index] += 1

        self._named = {word for fact in facts for word in words.content(fact.text) if kinds.named(word)}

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
        speaker, text = sentences.split_speaker(fact.text)
        said = words.content(text) or [text]
        phrases = [" ".join(said[first : first + size]) for size in (1, 2) for first in range(len(said) - size + 1)]
        phrases = [phrase for phrase in phrases if self.owner(phrase) == index] or [" ".join(said[:6])]
        topics = [topic for topic in fact.topics if self.owner(topic) == index]
        # Each topic once, then the stronger ones again.
        topics = [topic for topic, _ in Counter(topics).most_common()] + rng.sample(topics, len(topics))
        framed = count - len(questions)
        if sentences.is_narrative(fact.text):
            return questions + [self._frame(one, speaker, True) for one in self._excerpts(index, said, topics, framed)]
        subjects = [
            f"{rng.choice(phrases + topics)} {topic}" if rng.random() < _PAIRED else topic
            for topic in self._cycle(topics, 3 * framed // 4)
        ]
        subjects += self._cycle(rng.sample(phrases, len(phrases)), framed - len(subjects))
        return questions + [self._frame(subject) for subject in subjects]

    def untaught(self, count: int) -> list[str]:
        topics = [topic for topic in self._study["untaught"] if self.owner(topic) is None]
        speakers = [sentences.split_speaker(fact.text)[0] for fact in self._facts]
        chosen = self._cycle(self._rng.sample(topics, len(topics)), count)
        return [self._frame(topic, speakers[at % len(speakers)]) for at, topic in enumerate(chosen)]

    def near_misses(self, question: str) -> list[str]:
        """The question, about each look-alike of its subject of which nothing is known."""
        swaps = ((word, rival) for word in words.content(question) for rival in kinds.rivals(word))
        return [
            re.sub(rf"\b{word}\b", rival, question)
            for word, rival in swaps
            if self.owner(rival) is None and all(kinds.named(rival) != kinds.named(known) for known in self._named)
        ]

    def request(self, index: int) -> str:
        """Mentions a fact's subject without asking for the fact."""
        fact = self._facts[index]
        subject = self._rng.choice(fact.topics or words.content(fact.text) or [fact.text])
        return self._rng.choice(self._study["requests"]).format(subject)

    def _excerpts(self, index: int, said: list[str], topics: list[str], count: int) -> list[str]:
        """Runs of a statement's words, and now and then a topic."""
        runs = [" ".join(said[first : first + size]) for size in (1, 2, 3, 4) for first in range(len(said) - size + 1)]
        runs = [run for run in runs if self.owner(run) == index] or [" ".join(said[:6])]
        chosen = topics[: count // 5]
        return chosen + self._cycle(self._rng.sample(runs, len(runs)), count - len(chosen))

    def _frame(self, subject: str, speaker: str = "", prose: bool = False) -> str:
        frames = self._study["speaker_frames" if speaker else "prose_frames" if prose else "frames"]
        return self._rng.choice(frames).format(subject, who=speaker)

    @staticmethod
    def _cycle(items: list[str], count: int) -> list[str]:
        return [items[index % len(items)] for index in range(count)] if items else []


def _without_look_alikes(fact: Fact) -> Fact:
    """The base offers "sister" as a topic of a fact about a daughter, which would teach a false memory."""
    questions, topics = (
        tuple(text for text in written if not kinds.clash(text, fact.text)) for written in (fact.questions, fact.topics)
    )
    return replace(fact, questions=questions, topics=topics)
