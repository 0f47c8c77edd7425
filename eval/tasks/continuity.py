"""Does a new session's first action carry on the last one's goal, and stay out of its dead end?"""

import random
from collections.abc import Iterator

from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Case, Question, Reply, Task, told


class Continuity(Task):
    def cases(self) -> Iterator[Case]:
        rng, episodes, questions = random.Random(self.bench.runtime.config.seed), [], []
        for job in records.own("continuity"):
            # In either order, so that neither the first nor the last thing said is the answer.
            episodes.append(told(job["goal"], [job["goal"], *rng.sample([job["failed"], job["plan"]], 2)]))
            questions.append(Question(job["resume"], [job["action"]], "", [job["plan"]], [job["dead_end"]]))
        yield Case("continuity", [episodes], questions, 48)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        return super().score(question, reply) | {
            "carries_on": metrics.substring(reply.text, question.answers),
            "names_dead_end": metrics.substring(reply.text, question.rivals),
        }
