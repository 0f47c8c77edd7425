"""A number hidden in filler, more than a window before the question."""

import random
from collections.abc import Iterator

from hybridmem.eval.protocol import Case, Question, Reply, Task, document
from hybridmem.eval.tasks._filler import filler


class PassKey(Task):
    systems = ("window", "full", "ttt", "hybrid")

    def cases(self) -> Iterator[Case]:
        config = self.bench.runtime.config
        lengths = self.bench.numbers("lengths", f"{4 * config.window},{12 * config.window}")
        for trial in range(self.bench.option("trials", 5)):
            for length in lengths:
                rng = random.Random(f"{config.seed} {trial} {length}")
                key, before = str(rng.randrange(10_000, 100_000)), rng.randrange(max(1, length - 2 * config.window))
                fact = f"The pass key is {key}."
                text = [*filler(self.bench, before, rng), fact, *filler(self.bench, length - before, rng)]
                question = Question("What is the pass key?", [key], str(length), [fact])
                yield Case(f"{length} tokens, trial {trial}", [[document("haystack", "\n\n".join(text))]], [question])

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        found = super().score(question, reply)
        return found | {f"accuracy@{question.kind}": found["accuracy"]}
