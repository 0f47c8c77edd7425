"""MemoryBench (Ai et al., 2025), off-policy: learn from the train split's feedback, then answer the test split."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hybridmem.errors import InputError
from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Bench, Case, Question, Reply, Task, document
from hybridmem.eval.tasks import locomo
from hybridmem.eval.tasks._judge import Judge
from hybridmem.readers import chats, dates
from hybridmem.records import Episode

_HUB = "THUIR/MemoryBench"
_REFERENCES = ("golden_answer", "ground_truth", "pr-abstract", "abstract", "answer", "reference")
_SESSION = re.compile(r"\[Date: ([^\]\n]*), Session #\d+\]\n")
_ABSTAINS = re.compile("no information available|not mentioned", re.IGNORECASE)


class MemoryBench(Task):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._judge, self._subset = Judge(self), bench.option("subset", "NFCats")
        self._family = self._subset.lower().partition("-")[0]
        self.notes.append(
            "Only the LoCoMo sets have their own metric here. Score the others' predictions upstream too."
        )

    def cases(self) -> Iterator[Case]:
        episodes, questions = self._corpus(), list[Question]()
        for number, row in enumerate(self._split("train")):
            with records.schema(self.bench.data, number):
                # Sets with a corpus have one dialogue for each way of retrieving from it.
                dialogue = [row[key] for key in sorted(row) if key.startswith("dialog") and row[key]][0]  # noqa: RUF015
                found = chats.from_messages(records.nested(dialogue), f"dialogue {number}")
            episodes += [found] if isinstance(found, Episode) else []
        for number, row in enumerate(self._split("test")):
            with records.schema(self.bench.data, number):
                questions.append(_question(row))
        yield Case(self._subset, [episodes], questions, 512)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        said = reply.text.strip()
        if self._family == "locomo" and question.kind == "5":
            return {"f1": float(_picks_the_abstention(said, question))}
        if not question.answers:
            # Such sets are graded by a rubric. To our judge, no answer would mean that abstaining is right.
            note = f"{self._subset} has questions with no reference. `answered` says only that they got a reply."
            self.notes += [] if note in self.notes else [note]
            return {"answered": float(bool(said) and not metrics.abstains(said))}
        if self._family == "locomo" and question.kind.isdecimal():
            return {"f1": metrics.locomo_f1(said, question.answers[0], int(question.kind))}
        if self._family == "dialsim":
            # Upstream takes an exact answer without asking its judge.
            wanted = question.answers[0].strip().lower()
            exact = float(said.lower() in (wanted, f"{wanted}."))
            return {name: max(value, exact) for name, value in self._judge.score(question, said).items()}
        return self._judge.score(question, said)

    def _corpus(self) -> list[Episode]:
        if not (path := self.bench.option("corpus", "") or self._own_corpus()):
            return []
        with records.schema(path, 0):
            record = records.load(path)[0]
            # Upstream's files hold one string: LoCoMo's record as JSON, or DialSim's script.
            if isinstance(text := record.get("text"), str) and not text.lstrip().startswith("{"):
                return _script(text, path)
            return locomo.sessions(records.nested(text) if text else record)[0]

    def _own_corpus(self) -> str | None:
        source, name = self.bench.data or records.HUB + _HUB, f"corpus/{self._subset}.jsonl"
        if self._family not in ("locomo", "dialsim"):
            return None
        if not source.startswith(records.HUB):
            if Path(source, name).is_file():
                return str(Path(source, name))
            self.notes.append(f"There is no {name} and no `corpus` option, so only the train split was learned.")
            return None
        from huggingface_hub import hf_hub_download

        try:
            return hf_hub_download(source.removeprefix(records.HUB), name, repo_type="dataset")
        except Exception as error:  # The errors of the hub and of its HTTP client share no base class.
            raise InputError(f"Cannot download {name} of {source}. Give its path as the option `corpus`.") from error

    def _split(self, split: str) -> list[Any]:
        source = self.bench.data
        if source and not source.startswith(records.HUB):
            if not (found := sorted(path for path in Path(source).glob(f"{split}*") if path.is_file())):
                raise InputError(f"{source} must be a folder with a train and a test file.")
            return [row for path in found for row in records.load(str(path))]
        return records.load(source, _HUB, split, self._subset)


def _script(text: str, path: str) -> list[Episode]:
    _, *parts = _SESSION.split(text.replace("\r\n", "\n"))
    if not parts:
        raise InputError(f"{path} is neither a LoCoMo record nor a script with lines like [Date: ..., Session #1].")
    sessions = enumerate(zip(parts[::2], parts[1::2], strict=True), 1)
    return [
        document(f"session {number}", f"[{day}]\n\n{lines.strip()}", dates.read(day, path)[0])
        for number, (day, lines) in sessions
    ]


def _question(row: dict[str, Any]) -> Question:
    info = records.nested(row["info"])
    # Some sets put the task in the system message, and only the material in the user's.
    prompt = row.get("input_prompt") or "\n\n".join(
        one["content"] for one in records.nested(row["input_chat_messages"])
    )
    reference, kind = (
        next((info[key] for key in _REFERENCES if info.get(key) is not None), ""),
        info.get("category", ""),
    )
    if str(kind) == "5" and isinstance(options := records.nested(reference), dict):
        right = [
            one for letter, text in options.items() if _ABSTAINS.search(str(text)) for one in (text, f"({letter})")
        ]
        return Question(prompt, right, "5")
    return Question(prompt, [str(reference)] if reference != "" else [], str(kind))


def _picks_the_abstention(said: str, question: Question) -> bool:
    """As upstream: a reply of one or three characters names an option, and any but "a" and "(a)" names the second."""
    if len(said) in (1, 3):
        return ("(a)" if said.lower() in ("a", "(a)") else "(b)") in question.answers
    return bool(_ABSTAINS.search(said))
