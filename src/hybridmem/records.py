"""Plain records that pass between the layers. Nothing here needs torch."""

import hashlib
import json
import re
import secrets
import unicodedata
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from hybridmem.errors import InputError

DOCUMENT = "document"
TELLERS = ("user", DOCUMENT)
"""The roles that state facts. A model's own replies and its instructions never do."""
MAX_EPISODE_CHARACTERS = 16_000_000
LONGEST_FACT = 4000
CUE = "You told me: "
"""Begins a quotation, and each answer of a merged adapter."""
REFUSAL = "I don't know."

Action = Literal["promote", "merge", "drop"]


@dataclass(frozen=True)
class Turn:
    role: str
    """system, user, assistant or document."""
    content: str


def clean_text(text: str) -> str:
    """Make line ends Unix's, compose accents, and replace half a surrogate pair, which no tokenizer accepts."""
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", re.sub("[\ud800-\udfff]", "\ufffd", text)))


def timestamp(moment: datetime) -> str:
    """Write a time in UTC and at one width, so that times sort as text. One with no zone is taken as UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="seconds")


def offset(moment: datetime) -> int:
    """Count the minutes by which a time's zone is ahead of UTC."""
    return (moment.utcoffset() or timedelta()) // timedelta(minutes=1)


def mark(before: str, turn: Turn) -> str:
    """Hash a conversation up to and including this turn, given the hash of what came before."""
    return hashlib.sha256(json.dumps([before, turn.role, turn.content]).encode()).hexdigest()[:32]


def new_episode_id() -> str:
    """Make a random id. It outlives its episode in logs and erasure records, so it must tell nothing of the words."""
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Episode:
    """The record of one session: a conversation or a document."""

    source: str
    turns: tuple[Turn, ...]
    date: str | None = None
    """When it was said, if its source tells."""
    speakers: tuple[str, ...] = ()
    code: bool = False
    """Source code is cut at its definitions, and no adapter recites it."""
    times: tuple[str, ...] = ()
    """When each turn was said, or empty where that is not known. A conversation may go on for months."""
    stored: str = ""
    """When it was stored, which stands in for a missing date."""
    offsets: tuple[int, ...] = ()
    """How many minutes each turn's speaker was ahead of UTC, or empty where that is not known."""
    title: str = ""
    """What a person would call it: a chat's title, a channel, a series' episode, or a file's path in its tree."""
    id: str = field(default_factory=new_episode_id, compare=False)

    def __post_init__(self) -> None:
        if sum(len(turn.content) for turn in self.turns) > MAX_EPISODE_CHARACTERS:
            raise InputError(f"{self.source} is over the limit of {MAX_EPISODE_CHARACTERS:,} characters. Split it.")

    @cached_property
    def marks(self) -> list[str]:
        return list(accumulate(self.turns, mark, initial=""))[1:]

    @property
    def digest(self) -> str:
        """Hash what was said. Use it, and never the id, to seed or to order anything."""
        return hashlib.sha256(self.marks[-1].encode()).hexdigest()

    @property
    def is_document(self) -> bool:
        return bool(self.turns) and self.turns[0].role == DOCUMENT

    def time(self, turn: int) -> str:
        return (self.times and self.times[turn]) or self.date or self.stored

    def said(self, turn: int) -> str:
        """Give the time that tells one telling of a turn from another, or nothing. A document's is its day."""
        if self.times:
            return self.times[turn]
        return (self.date or "")[: 10 if self.is_document else None]

    def local_time(self, turn: int) -> datetime | None:
        """Give when a turn was said, on the speaker's own clock. A chat's times are in UTC unless its zone is known."""
        said = (self.times and self.times[turn]) or self.date
        if not said or not (self.offsets or self.is_document):
            return None
        zone = timezone(timedelta(minutes=self.offsets[turn] if self.offsets else 0))
        return datetime.fromisoformat(said).astimezone(zone)


@dataclass(frozen=True)
class EpisodeSummary:
    id: str
    source: str
    tokens: int | None
    surprise: float | None
    """None, like `tokens`, until the model has read it."""
    status: str
    """pending, consolidated or dropped."""
    rolled_back: bool
    date: str
    """When it was said, or else when it was stored."""
    created: str


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


@dataclass(frozen=True)
class LearnReport:
    episodes: list[EpisodeSummary]
    skipped: list[Skipped]
    warnings: list[str] = field(default_factory=list)
    """What a reader had to guess, the keys that were masked, and what was left out as forgotten."""


@dataclass(frozen=True)
class Note:
    """A sentence, a line or a definition, exactly as it was said."""

    id: str
    text: str
    quote: str
    """The same as `text`."""
    episode: str
    date: str
    """When it was said, or else when it was stored."""
    kind: str = "fact"
    speaker: str = ""
    """Who said it, in a transcript."""
    turn: int = 0
    start: int = 0
    """Where it stands in that turn."""
    role: str = "user"
    """user, assistant or document. A reply can be searched and forgotten, but is no fact about the user."""
    name: str = ""
    """The name of a definition, or the label of a line, as in "Password: ..."."""
    title: str = ""
    source: str = ""
    local: str | None = None
    """When it was said, on the speaker's own clock, if its source tells."""
    number: int = 0
    """Its place among all notes, in the order that they were stored."""
    rolled_back: bool = False
    current: bool = True
    """False once the user has corrected it, or has deleted it from its file."""
    before: str = ""
    """The line before it, with who said that, unless it is no longer current."""
    corrects: str = ""
    """The text of the note that it was given to correct."""

    def __hash__(self) -> int:
        # Its place is enough to tell it from others, and a forget hashes every note several times.
        return hash((self.episode, self.turn, self.start))

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def label(self) -> str:
        """Give the label or the speaker of its line. Either is part of what it says."""
        return "" if self.kind == "code" else self.name or self.speaker

    @property
    def labelled(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text

    @property
    def order(self) -> tuple[str, int]:
        """Give the key that sorts notes as they were said."""
        return self.date, self.number


@dataclass(frozen=True)
class Hit(Note):
    """A note that a search found."""

    score: float = 0.0


@dataclass(frozen=True)
class NoteList:
    notes: list[Note]


@dataclass(frozen=True)
class Context:
    """What another model should know before it replies to a message."""

    text: str
    sources: list[str]
    notes: list[str]


class TraceSummary(NamedTuple):
    """What a sleep needs to know of a stretch's trace, to weigh it against all the others without opening it."""

    digest: str
    tokens: int
    rank: int
    """Of its delta. It is 0 if that was not finite."""
    worth: float
    signature: str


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

    def highlights(self, dropped: int = 5) -> list[StatementDecision]:
        """List all that was kept, best first, and the best of what was dropped. A book drops thousands."""
        ranked = sorted(self.statements, key=lambda said: (said.action == "drop", -said.score))
        return ranked[: sum(said.action != "drop" for said in ranked) + dropped]


@dataclass(frozen=True)
class Audit:
    """What a sleep measured of its result. The losses are on general text, in nats a token."""

    new_recall: float | None
    """The share of the new notes that come back word for word, or None if there were none."""
    general_loss_base: float
    general_loss_before: float
    general_loss: float
    facts: int = 0
    """How many notes the version's adapters recite."""
    rank: int = 0
    """Of the promoted LoRA."""


@dataclass(frozen=True)
class Snapshot:
    """What a sleep changed in the weights."""

    matrices: dict[str, float]
    """The norm of each one's change, as a share of the base's own."""
    neurons: list[tuple[int, int, float]]
    """The layer, index and relative change of the MLP neurons that changed most."""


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
    sessions: list["OpenSession"]


@dataclass(frozen=True)
class OpenSession:
    id: str
    turns: int
    saved: bool
    """One that was not saved, and that no process has open, is closed by the next sleep."""
    date: str


@dataclass(frozen=True)
class Head:
    version: int | None
    digest: str | None


@dataclass(frozen=True)
class Loss:
    """What a forget takes from one episode or open session."""

    id: str
    source: str | None
    """None for an open session."""
    whole: bool
    words: list[str]
    """Exactly what goes. Of one that goes whole, each match with the words around it, or else its opening."""
    notes: list[Note]


@dataclass(frozen=True)
class ForgetPlan:
    losses: list[Loss]
    versions: list[int]
    """Those that held any of it, and go too."""
    head: int | None
    returning: list[Note]
    """The old values that are current again once their corrections are gone."""
    token: str
    """Stands for the losses. A forget that is given it erases just these, or nothing."""


@dataclass(frozen=True)
class ForgetReport:
    version: int | None
    digest: str | None
    forgotten: list[str]
    """The ids of the notes, episodes and open sessions that were erased."""
    erased_versions: list[int]
    warning: str | None = None
    """What could not be finished. The erasure holds all the same."""


@dataclass(frozen=True)
class Verification:
    ok: bool
    faults: list[str]
    repairs: list[str]


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    remembered: bool
    sources: list[str]
    """The ids of the episodes that hold what the answer recalls."""
    evidence: list[str] = field(default_factory=list)
    """What was fetched from the archive for it. With none, the answer came from the weights."""
    notes: list[str] = field(default_factory=list)
    """The ids of the notes that it rests on."""
    span: str = ""
    """The few words of what was recalled that answer the question, or that come nearest to it."""


@dataclass(frozen=True)
class Score:
    tokens: int
    loss: float
    """The mean over all tokens but the first, in nats."""
    by_position: list[dict[str, Any]]
    """The `loss` of each stretch of tokens from `start` up to `end`."""
