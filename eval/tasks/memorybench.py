"""MemoryBench (Ai et al., 2025), off-policy: learn from the train split's feedback, then answer the test split."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hybridmem.errors import InputError
from hybridmem.eval import metrics, records
from hybridmem.eval.judge import Judge
from hybridmem.eval.protocol import Bench, Case, Question, Reply, Task
from hybridmem.eval.tasks import locomo
from hybridmem.readers import chats
from hybridmem.records import Episode


class MemoryBench(Task):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._judge, self._subset = Judge(self), bench.option("subset", "NFCats")
        self.notes.append(
            "Only the LoCoMo sets have their own metric here. Score the others' predictions upstream too."
        )

    def cases(self) -> Iterator[Case]:
        episodes, questions = list[Episode](), list[Question]()
        if corpus := self.bench.option("corpus", ""):
            with records.schema(corpus, 0):
                episodes += locomo.sessions(records.load(corpus)[0])[0]
        for number, row in enumerate(self._split("train")):
            with records.schema(self.bench.data, number):
                # Sets with a corpus have one dialogue for each way of retrieving from it.
                dialogue = [row[key] for key in sorted(row) if key.startswith("dialog") and row[key]][0]  # noqa: RUF015
                found = chats.from_messages(records.nested(dialogue), f"dialogue {number}")
            episodes += [found] if isinstance(found, Episode) else []
        for number, row in enumerate(self._split("test")):
            with records.schema(self.bench.data, number):
                info = records.nested(row["info"])
                prompt = row.get("input_prompt") or records.nested(row["input_chat_messages"])[-1]["content"]
                reference = next((info[key] for key in ("golden_answer", "answer", "reference") if key in info), info)
                questions.append(Question(prompt, [str(reference)], str(info.get("category", ""))))
        yield Case(self._subset, [episodes], questions, 512)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        if self._subset.lower().startswith("locomo") and question.kind.isdecimal():
            abstained = float(metrics.abstains(reply.text))
            return {
                "f1": abstained
                if question.kind == "5"
                else metrics.locomo_f1(reply.text, question.answers[0], int(question.kind))
            }
        return self._judge.score(question, reply.text)

    def _split(self, split: str) -> list[Any]:
        source = self.bench.data
        if source and not source.startswith(records.HUB):
            if not (found := sorted(path for path in Path(source).glob(f"{split}*") if path.is_file())):
                raise InputError(f"{source} must be a folder with a train and a test file.")
            return [row for path in found for row in records.load(str(path))]
        return records.load(source, "THUIR/MemoryBench", split, self._subset)
