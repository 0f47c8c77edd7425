"""A memory's episodes and versions.

Tensor files are written before the rows that name them, so a crash can leave an unused file but never a broken memory.
"""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hybridmem.config import Config, override
from hybridmem.errors import HybridmemError, InputError
from hybridmem.files import write_atomically
from hybridmem.records import Audit, Decision, Episode, EpisodeSummary, Fact, History, Turn, Version
from hybridmem.store.database import transaction

# An episode's status and the facts that are known follow from the head's ancestors, so moving the head needs no edits.
_LINEAGE = """
    WITH RECURSIVE lineage(id) AS (
        SELECT head FROM memory UNION SELECT parent FROM versions JOIN lineage USING (id)
    )
"""
_SUMMARIES = f"""{_LINEAGE}
    SELECT id, source, tokens, surprise,
        CASE WHEN action IS NULL THEN 'pending' WHEN action = 'drop' THEN 'dropped' ELSE 'consolidated' END, created
    FROM episodes LEFT JOIN (SELECT episode, action FROM decisions WHERE version IN lineage) ON episode = id
"""


@dataclass(frozen=True)
class Identity:
    """What a memory remembers of how it was made."""

    base: str
    init: str
    """The digest of the meta-learned initialisation, or empty."""
    config: Config


class Memory:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and a memory is a folder. Choose another path.")
        self.folder = folder
        self.traces = folder / "traces"
        self.adapters = folder / "adapters"
        self.init = folder / "init.safetensors"

    def _open(self, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.folder / "memory.db", write)

    def identity(self) -> Identity | None:
        with self._open() as db:
            row = db.execute("SELECT base, init, config FROM memory").fetchone()
        return row and Identity(row[0], row[1], override(Config(), json.loads(row[2])))

    def check_base(self, wanted: Identity) -> None:
        if (own := self.identity()) and own.base != wanted.base:
            raise InputError(
                f"The memory in {self.folder} was made for another base: {own.config.model} ({own.base[:12]}), "
                f"not {wanted.config.model} ({wanted.base[:12]}). Use that model, or another memory folder."
            )
        if own and own.init != wanted.init:
            raise InputError(
                f"The memory in {self.folder} was made with another initialisation ({own.config.init}). "
                "Leave --init out, or use another memory folder."
            )

    def head(self) -> tuple[int, str] | tuple[None, None]:
        """The current version's id and digest."""
        with self._open() as db:
            return db.execute("SELECT id, digest FROM versions JOIN memory ON head = id").fetchone() or (None, None)

    def history(self) -> History:
        with self._open() as db:
            (head,) = db.execute("SELECT head FROM memory").fetchone() or (None,)
            decided: dict[int, list[str]] = {}
            for version, episode in db.execute("SELECT version, episode FROM decisions ORDER BY rowid"):
                decided.setdefault(version, []).append(episode)
            rows = db.execute("SELECT id, parent, digest, created FROM versions ORDER BY id")
            versions = [Version(number, parent, digest, decided[number], at) for number, parent, digest, at in rows]
            return History(
                head, versions, [EpisodeSummary(*row) for row in db.execute(f"{_SUMMARIES} ORDER BY number")]
            )

    def summary(self, episode: str) -> EpisodeSummary | None:
        with self._open() as db:
            row = db.execute(f"{_SUMMARIES} WHERE id = ?", (episode,)).fetchone()
        return row and EpisodeSummary(*row)

    def episode(self, episode: str) -> tuple[Episode, str]:
        """The episode, and the name of its trace."""
        with self._open() as db:
            source, turns, trace = db.execute(
                "SELECT source, turns, trace FROM episodes WHERE id = ?", (episode,)
            ).fetchone()
        return Episode(source, tuple(Turn(**turn) for turn in json.loads(turns))), trace

    def facts(self) -> list[Fact]:
        """What the head was taught, oldest first."""
        with self._open() as db:
            rows = db.execute(
                f"{_LINEAGE} SELECT text, episode, questions, topics FROM facts WHERE version IN lineage ORDER BY rowid"
            )
            return [Fact(text, episode, *(tuple(json.loads(part)) for part in study)) for text, episode, *study in rows]

    def add_episode(
        self,
        identity: Identity,
        init: Callable[[], bytes] | None,
        episode: Episode,
        tokens: int,
        surprise: float,
        trace: str,
        read_with: int | None,
    ) -> EpisodeSummary:
        """`init` gives the initialisation's file. A new memory keeps a copy, so that it never depends on another."""
        summary = EpisodeSummary(episode.id, episode.source, tokens, surprise, "pending", _now())
        with self._open(write=True) as db:
            known = db.execute("SELECT base, init FROM memory").fetchone()
            if known is None:
                if init:
                    write_atomically(self.init, init())
                db.execute(
                    "INSERT INTO memory VALUES (?, ?, ?, NULL)",
                    (identity.base, identity.init, _stored(identity.config)),
                )
            elif known != (identity.base, identity.init):
                raise InputError(f"Another process has just made {self.folder} a memory for another base.")
            db.execute(
                "INSERT OR IGNORE INTO episodes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (summary.id, summary.source, tokens, surprise, summary.created, read_with, trace, _json(episode.turns)),
            )
        return summary

    def commit(
        self,
        parent: int | None,
        digest: str,
        config: Config,
        audit: Audit,
        decisions: Sequence[Decision],
        facts: Sequence[Fact],
    ) -> int:
        """Record a version and make it the head, unless the head has moved since `parent`."""
        with self._open(write=True) as db:
            if db.execute("SELECT head FROM memory").fetchone() != (parent,):
                raise HybridmemError("Another sleep finished first, so this one was not kept. Run sleep again.")
            (version,) = db.execute(
                "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id",
                (parent, digest, _now(), _stored(config), _json(audit)),
            ).fetchone()
            db.executemany(
                "INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)",
                [(version, d.episode, d.action, d.score, d.reason, _json(d.statements)) for d in decisions],
            )
            db.executemany(
                "INSERT INTO facts VALUES (?, ?, ?, ?, ?)",
                [(version, fact.episode, fact.text, _json(fact.questions), _json(fact.topics)) for fact in facts],
            )
            db.execute("UPDATE memory SET head = ?", (version,))
        return version


def _stored(config: Config) -> str:
    return _json({key: value for key, value in asdict(config).items() if key != "train"})


def _json(value: Any) -> str:
    return json.dumps(value, default=asdict, ensure_ascii=False)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
