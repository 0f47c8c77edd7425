"""What tasks, systems and the runner say to each other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from hybridmem.agent import Agent
from hybridmem.agent.runtime import Runtime
from hybridmem.errors import InputError
from hybridmem.eval import metrics
from hybridmem.records import DOCUMENT, REFUSAL, Episode, Turn, clean_text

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
    together: int = 1
    """How many questions in a row are scored and saved as one."""


@dataclass(frozen=True)
class Reply:
    text: str
    seen: str = ""
    """The stored text that the model was given."""
    prompt_tokens: int = 0
    remembered: bool | None = None
    """Whether it is claimed as a memory. A baseline makes no such claim, and leaves this as None."""

    @property
    def refuses(self) -> bool:
        """Our refusals have a fixed opening. A baseline may word its own."""
        if self.remembered is None:
            return metrics.abstains(self.text)
        return self.text.startswith(REFUSAL)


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

    def agent(self, memory: str | Path) -> Agent:
        """Open the memory of that name in `scratch`, or at that full path, on a new copy of the models."""
        return Agent(self.scratch / memory, progress=self.runtime.progress, **self.arguments)

    def option(self, name: str, default: Value) -> Value:
        """Read an `--option`, in the type of its default."""
        try:
            self.used[name] = type(default)(self.options.get(name, default))
        except ValueError as error:
            raise InputError(f"The option {name} takes a value like {default!r}.") from error
        return self.used[name]

    def count(self, name: str, default: int) -> int:
        value = self.option(name, default)
        if value < 1:
            raise InputError(f"The option {name} takes a number of at least 1.")
        return value

    def choice(self, name: str, default: str, known: Sequence[str]) -> str:
        value = self.option(name, default)
        if value not in known:
            raise InputError(f"The option {name} takes one of {', '.join(known)}.")
        return value

    def choices(self, name: str, default: str, known: Sequence[str]) -> list[str]:
        chosen = [part.strip() for part in self.option(name, default).split(",") if part.strip()]
        if not set(chosen) <= set(known):
            raise InputError(f"The option {name} takes any of {', '.join(known)}.")
        return chosen

    def numbers(self, name: str, default: str) -> list[int]:
        parts = self.option(name, default).split(",")
        if not all(part.strip().isdecimal() and int(part) for part in parts):
            raise InputError(f"The option {name} takes positive numbers, as in {default}.")
        return [int(part) for part in parts]


class System:
    """One for each case. It is never shown the answers."""

    name: ClassVar[str]
    """For one that shares its module. Otherwise it is known by the module's name."""
    about = ""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.runtime = bench.runtime

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        """Take in the history. `folder` is the case's, and outlasts an interruption."""
        raise NotImplementedError

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterable[Reply]:
        """Reply to each question in order. A slow system yields its replies, so that each is saved as it comes."""
        raise NotImplementedError


@dataclass(frozen=True)
class Prediction:
    system: str
    scores: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)


class Task:
    """A task gives `cases`, and may `score` the replies in its own way."""

    name: ClassVar[str]
    """For one that shares its module. Otherwise it is known by the module's name."""
    systems: ClassVar[Sequence[str]] = ("none", "bm25", "weights", "hybrid")
    """The default ones."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.notes: list[str] = []
        self.figures: dict[str, Any] = {}
        """Findings that are not means, for the report. A resumed run gets them back."""

    def cases(self) -> Iterable[Case]:
        raise NotImplementedError

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        return {"accuracy": metrics.accuracy(reply.text, question.answers, question.rivals)}

    def predictions(self, case: Case, name: str, asked: Sequence[tuple[Question, Reply]]) -> list[Prediction]:
        predictions = []
        for question, reply in asked:
            details = {
                "case": case.id,
                "question": question.text,
                "answers": question.answers,
                "reply": reply.text,
                "prompt_tokens": reply.prompt_tokens,
                "remembered": reply.remembered,
                "fault": self.fault(question, reply),
            }
            predictions.append(Prediction(name, self.score(question, reply), details))
        return predictions

    def fault(self, question: Question, reply: Reply) -> str | None:
        """Say whether a wrong answer lacked its evidence, or had it and missed it."""
        if not question.answers or metrics.holds_answer(reply.text, question.answers, question.rivals):
            return None
        had_evidence = any(metrics.contains(reply.seen, text) for text in question.evidence or question.answers)
        return "reader_missed" if had_evidence else "no_evidence"


Unit = tuple[str, Callable[[], list[Prediction]]]
"""A name, and work that a resumed run does not repeat."""


class Study(Task):
    """A task that has no cases, and compares systems of its own."""

    optional: ClassVar[Sequence[str]] = ()
    """Its other systems, which run only if they are named."""

    def units(self, systems: Sequence[str]) -> Iterable[Unit]:
        raise NotImplementedError


def document(source: str, text: str, date: str | None = None) -> Episode:
    return Episode(source, (Turn(DOCUMENT, clean_text(text).strip()),), date)


def told(source: str, statements: Iterable[str]) -> Episode:
    """Make a conversation in which the user says each of these."""
    turns = []
    for text in statements:
        turns += [Turn("user", text), Turn("assistant", "OK.")]
    return Episode(source, tuple(turns))


def transcript(episodes: Iterable[Episode]) -> str:
    """Write a history as the systems that read text see it."""
    lines = []
    for episode in episodes:
        if episode.date and not episode.is_document:
            lines.append(f"[{episode.date[:10]}]")
        for turn in episode.turns:
            lines.append(turn.content if turn.role == DOCUMENT else f"{turn.role.capitalize()}: {turn.content}")
    return "\n".join(lines)
