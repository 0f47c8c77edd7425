"""What the tasks on one person's life share. Their data is model-written, and an answer is a regular expression."""

import re
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

import yaml

from hybridmem.errors import InputError
from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Question, Reply, Task, told
from hybridmem.records import Episode

_FACTS_IN_A_CHAT = 10


class Personal(Task):
    systems: ClassVar[Sequence[str]] = ("archive", "weights")

    def files(self, name: str) -> dict[str, Any]:
        """By name: the file given as data, or each in that folder, or else our own."""
        path = Path(self.bench.data or str(resources.files("hybridmem.eval") / "data" / name))
        try:
            found = sorted(path.glob("*.yaml")) if path.is_dir() else [path]
            return {file.stem: records.parse(file.read_bytes()) for file in found}
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from error

    def split(self) -> str:
        if (split := self.bench.option("split", "test")) not in ("dev", "test"):
            raise InputError("The option split takes dev or test.")
        return split

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        """A reply that is not claimed as a memory is never right. A baseline claims whatever it does not disown."""
        claimed = not metrics.abstains(reply.text) if reply.remembered is None else reply.remembered
        if not question.answers:
            return {"false_claims": float(claimed)}
        right = float(claimed and _has(reply.text, question.answers) and not _has(reply.text, question.rivals))
        scores = {"accuracy": right} | ({f"accuracy_{question.kind}": right} if question.kind else {})
        lost = next((stage for stage, text in reply.stages.items() if not _has(text, question.answers)), "judge")
        return scores | {
            f"lost_by_{one}": float(not right and one == lost) for one in reply.stages and [*reply.stages, "judge"]
        }

    def fault(self, question: Question, reply: Reply) -> str | None:
        if self.score(question, reply).get("accuracy", 1.0):
            return None
        return "reader_missed" if _has(reply.seen, question.answers) else "no_evidence"


def question(item: dict[str, str], kind: str = "") -> Question:
    return Question(
        item["question"], [item["right"]], item.get("kind", kind), (), [item["wrong"]] if item.get("wrong") else ()
    )


def untaught(texts: Iterable[str]) -> list[Question]:
    return [Question(text, []) for text in texts]


def chats(facts: Sequence[dict[str, str]], first: int = 0) -> list[Episode]:
    starts = range(0, len(facts), _FACTS_IN_A_CHAT)
    return [told(f"facts {first + at}", [one["text"] for one in facts[at : at + _FACTS_IN_A_CHAT]]) for at in starts]


def _has(text: str, patterns: Sequence[str]) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE | re.DOTALL) for pattern in patterns)
