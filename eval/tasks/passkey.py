"""Numbers hidden in filler, more than a window before the question: one pass key, or several needles."""

import random
from collections.abc import Iterator
from itertools import accumulate, cycle, takewhile

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Case, Question, Reply, Task, document
from hybridmem.eval.tasks._filler import filler

_PLACES = ("garage", "attic", "boathouse", "greenhouse", "workshop", "cellar", "studio", "stable", "library", "vault")
_DEPTHS = 5


class PassKey(Task):
    systems = ("window", "full", "ttt", "hybrid")

    def cases(self) -> Iterator[Case]:
        config, trials = self.bench.runtime.config, self.bench.count("trials", 5)
        lengths = self.bench.numbers("lengths", f"{4 * config.window},{12 * config.window}")
        if (needles := self.bench.count("needles", 1)) > len(_PLACES):
            raise InputError(f"The option needles takes at most {len(_PLACES)}.")
        for trial, length in ((trial, length) for trial in range(trials) for length in lengths):
            rng = random.Random(f"{config.seed} {trial} {length}")
            text, keys = self._filler(length, rng), list(map(str, rng.sample(range(10_000, 100_000), needles)))
            names = [f"code for the {place}" for place in rng.sample(_PLACES, needles)] if needles > 1 else ["pass key"]
            room, questions = len(text) * max(1 - 2 * config.window / length, 0), []
            # The trials share out each needle's stretch of the text evenly.
            for at, (name, key) in enumerate(zip(names, keys, strict=True)):
                depth, fact = (at + (trial + 0.5) / trials) / needles, f"The {name} is {key}."
                text.insert(int(depth * room) + at, fact)
                kind, others = f"{length} {int(depth * _DEPTHS) + 1}", [one for one in keys if one != key]
                questions.append(Question(f"What is the {name}?", [key], kind, [fact], others))
            yield Case(f"{length} tokens, trial {trial}", [[document("haystack", "\n\n".join(text))]], questions)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        found, (length, depth) = super().score(question, reply), question.kind.split()
        return found | dict.fromkeys([f"accuracy@{length}", f"accuracy_in_fifth_{depth}"], found["accuracy"])

    def _filler(self, tokens: int, rng: random.Random) -> list[str]:
        """Small talk, or a book's paragraphs from a random one on, and round again if it is too short."""
        if not self.bench.data:
            return filler(self.bench, tokens, rng)
        book = [one for one in records.book(self.bench.data).split("\n\n") if one.strip()]
        first = rng.randrange(len(book))
        book = book[first:] + book[:first]
        sizes = accumulate((len(self.bench.runtime.template.fragment(one)) for one in cycle(book)), initial=0)
        return [one for _, one in zip(takewhile(tokens.__gt__, sizes), cycle(book))]
