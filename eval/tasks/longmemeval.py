"""LongMemEval (Wu et al., 2024): each question has a history of chats of its own."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Bench, Case, Question, Reply, Task
from hybridmem.eval.tasks._judge import Judge
from hybridmem.readers import chats
from hybridmem.records import Episode


class LongMemEval(Task):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._judge = Judge(self)

    def cases(self) -> Iterator[Case]:
        name = self.bench.option("file", "longmemeval_s_cleaned.json")
        for number, row in enumerate(records.load(self.bench.data or str(_download(name)))):
            with records.schema(self.bench.data, number):
                dated = zip(map(_date, row["haystack_dates"]), row["haystack_sessions"], strict=True)
                # The oracle file is not in the order of time.
                found = [
                    chats.from_messages(turns, f"session {at}", at)
                    for at, turns in sorted(dated, key=lambda pair: pair[0])
                ]
                question = Question(
                    f"Today is {_date(row['question_date']):%Y-%m-%d}. {row['question']}",
                    [] if row["question_id"].endswith("_abs") else [str(row["answer"])],
                    row["question_type"],
                    [turn["content"] for turns in row["haystack_sessions"] for turn in turns if turn.get("has_answer")],
                )
            yield Case(row["question_id"], [[one for one in found if isinstance(one, Episode)]], [question], 64)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        found, kind = self._judge.score(question, reply.text), question.kind if question.answers else "abstention"
        return found | {f"{kind}/{name}": value for name, value in found.items()}


def _date(text: str) -> datetime:
    return datetime.strptime(re.sub(r" \(\w+\)", "", text), "%Y/%m/%d %H:%M")


def _download(name: str) -> Path:
    """Its answers are of mixed types, which `datasets` refuses, so the file is read as it is."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download("xiaowu0162/longmemeval-cleaned", name, repo_type="dataset"))
    except OSError as error:
        raise InputError(
            f"Cannot download {name}: {' '.join(str(error).split())[:200]} Give it with --data."
        ) from error
