"""General ability through lm-eval, on three tasks that need no hub: knowledge, a book's last words, and reading."""

import json
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.eval.tasks import squad

_CHOICES = 4

Rows = list[dict[str, Any]]


class General(Task):
    systems, study = ("window", "ttt"), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        if not find_spec("lm_eval"):
            raise InputError("This task needs hybridmem's `lm-eval` extra.")
        tasks = questions(self.bench.option("book", ""), self.bench.option("squad", ""))
        for name in names:
            yield name, partial(self._evaluate, name, tasks)

    def _evaluate(self, system: str, tasks: dict[str, Rows]) -> list[Prediction]:
        import lm_eval
        from lm_eval.tasks import TaskManager

        from hybridmem.eval.systems._lm_eval import Hybridmem

        runtime, folder = self.bench.runtime, self.bench.scratch.parent / "tasks"
        for name, rows in tasks.items():
            write(folder, name, rows)
        model = Hybridmem(learning=system == "ttt", device=str(runtime.base.model.device), **asdict(runtime.config))
        manager = TaskManager(include_path=str(folder), include_defaults=False)
        found = lm_eval.simple_evaluate(
            model, tasks=[*tasks], task_manager=manager, limit=self.bench.limit, bootstrap_iters=0
        )
        return [
            Prediction(system, {name: float(sample["acc"])}, {"question": sample["doc"]["text"]})
            for name in tasks
            for sample in found["samples"][name]
        ]


def last_words(book: str) -> Rows:
    """As in LAMBADA, the word can be told from the passage: here, it has occurred in it."""
    found = (re.fullmatch(r"(.{150,500}) ([A-Za-z]{4,})\W*", part.strip()) for part in book.split("\n\n"))
    return [{"text": match[1], "target": f" {match[2]}"} for match in found if match and match[2] in match[1]]


def multiple_choice(text: str, right: str, others: list[str], rng: random.Random) -> dict[str, Any]:
    wrong = sorted(set(others) - {right})
    choices = [right, *rng.sample(wrong, min(len(wrong), _CHOICES - 1))]
    rng.shuffle(choices)
    return {"text": text, "choices": choices, "target": choices.index(right)}


def write(folder: Path, name: str, rows: Rows) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder.resolve() / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {"task": name, "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(path)}}}
    task |= {"test_split": "test", "doc_to_text": "text", "doc_to_target": "target"}
    choice = {"output_type": "multiple_choice", "doc_to_choice": "choices"}
    kind = choice if "choices" in rows[0] else {"output_type": "loglikelihood", "target_delimiter": ""}
    metric = [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}]
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({**task, **kind, "metric_list": metric}))


def questions(book: str | None, passages: str | None) -> dict[str, Rows]:
    """By task. `last_word` needs a book, and `reading` SQuAD's passages."""
    rng, groups = random.Random(0), records.own("knowledge")
    rows = [multiple_choice(text, right, [*group.values()], rng) for group in groups for text, right in group.items()]
    tasks = {"knowledge": rows} | ({"last_word": last_words(records.book(book))} if book else {})
    if passages:
        tasks["reading"] = [
            multiple_choice(
                f"{text}\nQuestion: {asked[0].text}\nAnswer:", asked[0].answers[0], [q.answers[0] for q in asked], rng
            )
            for text, asked in squad.passages(passages).items()
            if len(asked) >= _CHOICES
        ]
    if empty := [name for name, rows in tasks.items() if not rows]:
        raise InputError(f"{book if empty[0] == 'last_word' else passages} has no passage that suits {empty[0]}.")
    return tasks
