"""Plain records that pass between the layers. Nothing here needs torch."""

import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any, Literal

from hybridmem.errors import InputError

DOCUMENT = "document"
MAX_EPISODE_CHARACTERS = 16_000_000

Action = Literal["promote", "merge", "drop"]


@dataclass(frozen=True)
class Turn:
    role: str
    """system, user, assistant or document."""
    content: str


def clean_text(text: str) -> str:
    """Unix line ends, composed accents, and U+FFFD for half a surrogate pair, which no tokeniser accepts."""
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", re.sub("[\ud800-\udfff]", "\ufffd", text)))


@dataclass(frozen=True)
class Episode:
    """The record of one session: a conversation or a document."""

    source: str
    turns: tuple[Turn, ...]

    def __post_init__(self) -> None:
        if sum(len(turn.content) for turn in self.turns) > MAX_EPISODE_CHARACTERS:
            raise InputError(f"{self.source} is over the limit of {MAX_EPISODE_CHARACTERS:,} characters. Split it.")

    @property
    def id(self) -> str:
        """Follows from what was said, so the same content is the same episode under any name."""
        said = json.dumps([[turn.role, turn.content] for turn in self.turns])
        return hashlib.sha256(said.encode()).hexdigest()[:16]

    @property
    def is_document(self) -> bool:
        return self.turns[0].role == DOCUMENT


@dataclass(frozen=True)
class EpisodeSummary:
    id: str
    source: str
    tokens: int
    surprise: float
    status: str
    """pending, consolidated or dropped."""
    created: str


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


@dataclass(frozen=True)
class LearnReport:
    episodes: list[EpisodeSummary]
    skipped: list[Skipped]


@dataclass(frozen=True)
class Fact:
    """A statement that rehearsal taught, with the questions and topics that the base wrote for it."""

    text: str
    episode: str
    questions: tuple[str, ...]
    topics: tuple[str, ...]


@dataclass(frozen=True)
class StatementDecision:
    text: str
    action: Action
    score: float
    reason: str


@dataclass(frozen=True)
class Decision:
    """What a sleep did with one episode."""

    episode: str
    action: Action
    score: float
    reason: str
    statements: list[StatementDecision] = field(default_factory=list)


@dataclass(frozen=True)
class Audit:
    """Recall is the share of probed facts that come back word for word, or None where there were none to probe."""

    new_recall: float | None
    old_recall_before: float | None
    old_recall: float | None
    general_loss_base: float
    general_loss_before: float
    general_loss: float


@dataclass(frozen=True)
class Version:
    id: int
    parent: int | None
    digest: str
    episodes: list[str]
    created: str


@dataclass(frozen=True)
class SleepReport:
    version: int | None
    """The head. It is None, like `digest`, until a first sleep has had something to consolidate."""
    digest: str | None
    decisions: list[Decision]
    audit: Audit | None


@dataclass(frozen=True)
class History:
    head: int | None
    versions: list[Version]
    episodes: list[EpisodeSummary]


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    remembered: bool
    sources: list[str]
    """The ids of the episodes that hold what the answer recalls."""


@dataclass(frozen=True)
class Score:
    tokens: int
    loss: float
    """The mean over all tokens but the first, in nats."""
    by_position: list[dict[str, Any]]
    """The `loss` of each stretch of tokens from `start` up to `end`."""
