"""MemoryAgentBench (Hu et al., 2025): one long text, read in pieces, and then many questions."""

import re
from collections.abc import Iterator
from dataclasses import replace

from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Bench, Case, Question, Reply, Task, document
from hybridmem.eval.tasks._judge import Judge

_JUDGED = ("longmemeval", "infbench")
_PIECE_CHARACTERS = 16_000
_SUMMARY_TOKENS = 1024


class MemoryAgentBench(Task):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._judge = Judge(self)

    def cases(self) -> Iterator[Case]:
        split = self.bench.option("split", "Conflict_Resolution")
        wanted = self.bench.option("source", "")
        for number, row in enumerate(records.load(self.bench.data, "ai-hyz/MemoryAgentBench", split)):
            with records.schema(self.bench.data, number):
                source = str(records.nested(row["metadata"])["source"])
                text = row["context"]
                pairs = zip(records.nested(row["questions"]), records.nested(row["answers"]), strict=True)
                questions = [Question(str(asked), _listed(answers), source) for asked, answers in pairs]
                pieces = re.findall(rf"(?s).{{1,{_PIECE_CHARACTERS}}}(?:\n|\Z)|.{{1,{_PIECE_CHARACTERS}}}", text)
            if wanted not in source:
                continue
            if source.startswith("factconsolidation_sh"):
                lines = text.split("\n")
                questions = [_with_history(question, lines) for question in questions]
            episodes = [document(f"piece {at}", piece) for at, piece in enumerate(pieces) if piece.strip()]
            yield Case(f"{number} {source}", [episodes], questions, _SUMMARY_TOKENS if "infbench" in source else 32)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        source, _, change = question.kind.partition(" ")
        if source.startswith(_JUDGED):
            found = self._judge.score(question, reply.text)
        elif source.startswith("recsys"):
            listed = "\n".join([line for line in reply.text.split("\n") if line.strip()][:5])
            found = {
                "recall_at_5": sum(metrics.contains(listed, one) for one in question.answers) / len(question.answers)
            }
        elif source.startswith("icl"):
            found = {"accuracy": float(next(iter(re.findall(r"\d+", reply.text)), None) in question.answers)}
        else:
            found = {"substring": metrics.substring(reply.text, question.answers)}
        if change:
            found |= {f"substring_{change}": found["substring"], **super().score(question, reply)}
        return found | {f"{source}/{name}": value for name, value in found.items()}


def _listed(answers: object) -> list[str]:
    return list(map(str, answers)) if isinstance(answers, list) else [str(answers)]


def _with_history(question: Question, lines: list[str]) -> Question:
    """For the report alone: the line that gives the answer, and the other values that lines with its opening give."""
    answer = question.answers[0]
    asked = set(metrics.stems(question.text))
    facts = [re.sub(r"^\d+\.\s*", "", line) for line in lines]
    line = max(
        (fact for fact in facts if answer in fact),
        key=lambda fact: len(asked.intersection(metrics.stems(fact))),
        default="",
    )
    opening = line.rpartition(answer)[0]
    rivals = [fact.removeprefix(opening) for fact in facts if opening and fact.startswith(opening) and fact != line]
    return replace(
        question, kind=f"{question.kind} {'changed' if rivals else 'unchanged'}", evidence=[line], rivals=rivals
    )
