"""Facts told over several sessions: direct, two-hop and updated ones, and whether a claimed memory is a true one."""

from collections.abc import Iterator

from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Case, Question, Reply, Task
from hybridmem.eval.tasks._conversations import episode, parts


class Persistence(Task):
    def cases(self) -> Iterator[Case]:
        data = records.own("persistence")
        first, second = ([fact["told"][at] for fact in data["facts"] if fact["told"][at:]] for at in (0, 1))
        sessions = [episode(said, seed) for seed, said in enumerate([*parts(first, 4), *parts(second, 2)])]
        answers = [fact["answer"] for fact in data["facts"]]
        questions = [
            Question(
                text,
                [fact["answer"]],
                fact["kind"],
                fact["told"][-1:],
                [other for other in answers if other != fact["answer"]] + fact.get("stale", []),
            )
            for fact in data["facts"]
            for text in fact["questions"]
        ]
        questions += [Question(text, [], "untaught") for text in data["untaught"]]
        yield Case("persistence", [sessions[:4], sessions[4:]], questions)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        """A system that does not say whether it remembers is taken to, unless it abstains."""
        claims = not metrics.abstains(reply.text) if reply.remembered is None else reply.remembered
        if not question.answers:
            return {"false_claims": float(claims), "calibration": float(not claims)}
        right = super().score(question, reply)["accuracy"]
        return {"accuracy": right, f"accuracy_{question.kind}": right, "calibration": float(claims == bool(right))}
