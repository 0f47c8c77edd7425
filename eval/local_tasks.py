"""Writes three tasks for lm-eval that need no hub: a book's last words, reading comprehension and knowledge."""

import argparse
import json
import random
import re
from pathlib import Path
from typing import Any

import yaml

from hybridmem.eval import records
from hybridmem.eval.familiarity import unwrapped
from hybridmem.eval.tasks import squad

_CHOICES = 4


def last_words(book: str) -> list[dict[str, Any]]:
    """As in LAMBADA, the word can be told from the passage: here, it has occurred in it."""
    found = (re.fullmatch(r"(.{150,500}) ([A-Za-z]{4,})\W*", part.strip()) for part in book.split("\n\n"))
    return [{"text": match[1], "target": f" {match[2]}"} for match in found if match and match[2] in match[1]]


def multiple_choice(text: str, right: str, others: list[str], rng: random.Random) -> dict[str, Any]:
    wrong = sorted(set(others) - {right})
    choices = [right, *rng.sample(wrong, min(len(wrong), _CHOICES - 1))]
    rng.shuffle(choices)
    return {"text": text, "choices": choices, "target": choices.index(right)}


def write(folder: Path, name: str, rows: list[dict[str, Any]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder.resolve() / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {"task": name, "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(path)}}}
    task |= {"test_split": "test", "doc_to_text": "text", "doc_to_target": "target"}
    choice = {"output_type": "multiple_choice", "doc_to_choice": "choices"}
    kind = choice if "choices" in rows[0] else {"output_type": "loglikelihood", "target_delimiter": ""}
    metric = [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}]
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({**task, **kind, "metric_list": metric}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--book", type=Path, help="a Project Gutenberg text")
    parser.add_argument("--squad", help="SQuAD's passages and questions")
    flags, rng, groups = parser.parse_args(), random.Random(0), records.own("knowledge")
    rows = [multiple_choice(text, right, [*group.values()], rng) for group in groups for text, right in group.items()]
    write(flags.out, "knowledge", rows)
    if flags.book:
        write(flags.out, "last_word", last_words(unwrapped(flags.book)))
    if flags.squad:
        rows = [
            multiple_choice(
                f"{text}\nQuestion: {asked[0].text}\nAnswer:", asked[0].answers[0], [q.answers[0] for q in asked], rng
            )
            for text, asked in squad.passages(flags.squad).items()
            if len(asked) >= _CHOICES
        ]
        write(flags.out, "reading", rows)


if __name__ == "__main__":
    main()
