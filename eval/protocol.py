"""What tasks, systems and the runner say to each other."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from hybridmem.agent.hosted import HostedAgent
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import InputError
from hybridmem.eval import metrics
from hybridmem.records import DOCUMENT, Episode, Turn, clean_text

Value = TypeVar("Value", int, float, str)


@dataclass(frozen=True)
class Question:
    text: str
    answers: Sequence[str]
    """Any one is right. With none, the right answer is to abstain."""
    kind: str = ""
    evidence: Sequence[str] = ()
    """The passages that answer it. Without them, an answer itself is looked for."""
    rivals: Sequence[str] = ()
    """Values that a right answer must not also give."""


@dataclass(frozen=True)
class Case:
    """A history, and questions about it. Each case starts from an empty memory."""

    id: str
    nights: Sequence[Sequence[Episode]]
    """The episodes before each sleep."""
    questions: Sequence[Question]
    max_tokens: int = 32
    awake: bool = False
    """The questions come in the same session as the history, with no sleep."""


@dataclass(frozen=True)
class Reply:
    text: str
    seen: str = ""
    """The stored text that the model was given."""
    prompt_tokens: int = 0
    remembered: bool | None = None
    span: str = ""
    """The answer in a few words, for a system whose `text` is a sentence."""
    stages: Mapping[str, str] = field(default_factory=dict)
    """What each stage on the way to the answer let through, in order."""
    costs: Mapping[str, float] = field(default_factory=dict)
    """Measurements that are reported beside its scores."""


@dataclass(frozen=True)
class Bench:
    """What a run gives its task and systems."""

    runtime: Runtime
    """With no memory."""
    scratch: Path
    data: str | None = None
    limit: int | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    used: dict[str, Any] = field(default_factory=dict)
    """Each option that was looked up, with its value."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The run's model, settings and device, as `Agent` takes them."""

    def agent(self, memory: str | Path | None, settings: Mapping[str, Any] | None = None) -> HostedAgent:
        """On the memory of that name in `scratch`, or at that full path. It loads its own copy of the models."""
        arguments = {**self.arguments, "settings": {**self.arguments.get("settings", {}), **(settings or {})}}
        return HostedAgent.open(None if memory is None else self.scratch / memory, self.runtime.progress, **arguments)

    def option(self, name: str, default: Value) -> Value:
        try:
            self.used[name] = type(default)(self.options.get(name, default))
        except ValueError as error:
            raise InputError(f"The option {name} takes a value like {default!r}.") from error
        return self.used[name]

    def count(self, name: str, default: int) -> int:
        if (value := self.option(name, default)) < 1:
            raise InputError(f"The option {name} takes a number of at least 1.")
        return value

    def paths(self, name: str) -> list[Path]:
        """They are joined as in PATH."""
        return [Path(path) for path in self.option(name, "").split(os.pathsep) if path]

    def choices(self, name: str, default: str, known: Sequence[str]) -> list[str]:
        chosen = [part.strip() for part in self.option(name, default).split(",") if part.strip()]
        if not set(chosen) <= set(known):
            raise InputError(f"The option {name} takes any of {', '.join(known)}.")
        return chosen

    def numbers(self, name: str, default: str) -> list[int]:
        parts = self.option(name, default).split(",")
        if not all(part.strip().isdecimal() and int(part) for part in parts):
            raise InputError(f"The option {name} takes positive numbers, as in {default}.")
        return list(map(int, parts))


class System:
    """One for each case. It is never shown the answers."""

    about = ""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.runtime = bench, bench.runtime

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        """`folder` is the case's, and outlasts an interruption."""
        raise NotImplementedError

    def answer(self, questions: Sequence[str], max_tokens: int) -> list[Reply]:
        raise NotImplementedError


@dataclass(frozen=True)
class Prediction:
    system: str
    scores: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)


Unit = tuple[str, Callable[[], list[Prediction]]]
"""A name, and work that a resumed run does not repeat."""


class Task:
    """A task gives `cases` and `score`. A study that asks no questions gives `units` of its own."""

    systems: ClassVar[Sequence[str]] = ("none", "bm25", "weights", "hybrid")
    """The default ones."""
    study: ClassVar[bool] = False
    """Whether its systems are its own, and the only ones."""
    optional: ClassVar[Sequence[str]] = ()
    """A study's other systems, which run only if they are named."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.notes = bench, list[str]()
        self.figures: dict[str, Any] = {}
        """Findings that are not means, for the report. Units add to them, and a resumed run gets them back."""

    def cases(self) -> Iterable[Case]:
        raise NotImplementedError

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        return {"accuracy": metrics.accuracy(reply.text, question.answers, question.rivals)}

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        left, self._max_tokens = self.bench.limit, self.bench.option("max_tokens", 0)
        for case in self.cases():
            if questions := case.questions[:left]:
                for name in names:
                    yield f"{case.id} {name}", partial(self._run, case, questions, name, make)
            if left is not None and (left := left - len(questions)) <= 0:
                return

    def _run(
        self, case: Case, questions: Sequence[Question], name: str, make: Callable[[str], System]
    ) -> list[Prediction]:
        system = make(name)
        system.learn(case.nights, case.awake, self.bench.scratch / metrics.digest(case.id))
        replies = system.answer([question.text for question in questions], self._max_tokens or case.max_tokens)
        return self.predictions(case, name, list(zip(questions, replies, strict=True)))

    def predictions(self, case: Case, name: str, asked: Sequence[tuple[Question, Reply]]) -> list[Prediction]:
        found = []
        for question, reply in asked:
            details = {"case": case.id, "question": question.text, "answers": question.answers, "reply": reply.text}
            details |= {"prompt_tokens": reply.prompt_tokens, "remembered": reply.remembered, "span": reply.span}  # type: ignore[dict-item]
            fault = {"fault": kind} if (kind := self.fault(question, reply)) else {}
            found.append(Prediction(name, self.score(question, reply) | dict(reply.costs), details | fault))
        return found

    def fault(self, question: Question, reply: Reply) -> str | None:
        if not question.answers or metrics.holds_answer(reply.text, question.answers, question.rivals):
            return None
        there = any(metrics.contains(reply.seen, text) for text in question.evidence or question.answers)
        return "reader_missed" if there else "no_evidence"


def document(source: str, text: str, date: str | None = None) -> Episode:
    return Episode(source, (Turn(DOCUMENT, clean_text(text).strip()),), date)


def told(source: str, statements: Iterable[str]) -> Episode:
    """A conversation in which the user says each of these."""
    return Episode(
        source, tuple(turn for text in statements for turn in (Turn("user", text), Turn("assistant", "OK.")))
    )


def transcript(episodes: Iterable[Episode]) -> str:
    """A history as the systems that read text see it."""
    lines = []
    for episode in episodes:
        lines += [f"[{episode.date[:10]}]"] if episode.date and not episode.is_document else []
        lines += [t.content if t.role == DOCUMENT else f"{t.role.capitalize()}: {t.content}" for t in episode.turns]
    return "\n".join(lines)
