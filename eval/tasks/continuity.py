"""After a break, does the reply name a job's next step, and stay out of its dead ends? Several jobs are open."""

from collections.abc import Iterator

from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Case, Question, Reply, Task
from hybridmem.eval.tasks import _personal, life

_CLOSED = "closed"


class Continuity(_personal.Personal):
    systems = Task.systems

    def cases(self) -> Iterator[Case]:
        people = self.files(f"continuity/{self.split()}")
        for number, (name, person) in enumerate(list(people.items())[: self.bench.option("people", len(people))]):
            with records.schema(self.bench.data, number):
                jobs = person["jobs"]
                episodes = [one for at, job in enumerate(jobs) for one in life.chats(f"{name} job {at}", job)]
                # A question's evidence holds its dead ends, and its rivals the steps that were done or dropped.
                asked = [
                    Question(job["resume"], job["next"], "" if job["next"] else _CLOSED, job["dead_ends"], job["stale"])
                    for job in jobs
                ]
            yield Case(name, [sorted(episodes, key=lambda episode: episode.date or "")], asked, 80)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        dead = float(metrics.gives_rival(reply.text, question.answers, question.evidence))
        stale = float(metrics.gives_rival(reply.text, question.answers, question.rivals))
        if question.kind == _CLOSED:
            return {"offers_a_step_of_a_closed_job": max(dead, stale)}
        named = metrics.accuracy(reply.text, question.answers)
        scores = {"accuracy": named * (1 - dead) * (1 - stale), "carries_on": named, "names_dead_end": dead}
        return scores | ({"names_closed_step": stale} if question.rivals else {})

    def fault(self, question: Question, reply: Reply) -> str | None:
        if self.score(question, reply).get("accuracy", 1.0):
            return None
        return "reader_missed" if any(metrics.contains(reply.seen, one) for one in question.answers) else "no_evidence"
