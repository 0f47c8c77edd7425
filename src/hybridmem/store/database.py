"""The SQLite file that holds a memory's archive and history.

Its write lock is the memory's lock. Other files are written and removed only while it is held, before the rows that
name them and after those rows are gone. So a crash can leave an unused file, but never a broken memory.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from hybridmem.errors import HybridmemError, InputError, StaleError
from hybridmem.records import timestamp

FORMAT = 1
FILE_NAME = "memory.db"

INDEX = """CREATE VIRTUAL TABLE passages USING fts5(
    text, episode UNINDEXED, role UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2')"""
_SCHEMA = (
    """CREATE TABLE memory (
        base TEXT NOT NULL, init TEXT NOT NULL, config TEXT NOT NULL, head INTEGER,
        erasures INTEGER NOT NULL DEFAULT 0, scrubbed INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE episodes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, source TEXT NOT NULL, tokens INTEGER,
        surprise REAL, rolled_back INTEGER NOT NULL DEFAULT 0, said TEXT, created TEXT NOT NULL,
        speakers TEXT NOT NULL, follows TEXT NOT NULL, code INTEGER NOT NULL, times TEXT NOT NULL,
        turns TEXT NOT NULL)""",
    """CREATE TABLE marks (
        mark TEXT NOT NULL, episode TEXT NOT NULL, last INTEGER NOT NULL, PRIMARY KEY (mark, episode)) WITHOUT ROWID""",
    "CREATE TABLE forgotten (mark TEXT PRIMARY KEY) WITHOUT ROWID",
    INDEX,
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, digest TEXT NOT NULL, created TEXT NOT NULL,
        rehearsed INTEGER NOT NULL, config TEXT NOT NULL, audit TEXT NOT NULL, snapshot TEXT NOT NULL)""",
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, version INTEGER NOT NULL, episode TEXT NOT NULL, action TEXT NOT NULL,
        score REAL NOT NULL, reason TEXT NOT NULL, statements TEXT NOT NULL, UNIQUE (episode, version))""",
    """CREATE TABLE facts (
        number INTEGER PRIMARY KEY, version INTEGER, episode TEXT NOT NULL, text TEXT NOT NULL,
        chain INTEGER NOT NULL, date TEXT NOT NULL, recipe TEXT NOT NULL, questions TEXT NOT NULL,
        topics TEXT NOT NULL)""",
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY, spoken TEXT NOT NULL, seed INTEGER NOT NULL, saved INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE session_turns (
        session TEXT NOT NULL, number INTEGER NOT NULL, role TEXT NOT NULL, content TEXT NOT NULL,
        PRIMARY KEY (session, number))""",
    f"PRAGMA user_version = {FORMAT}",
)

# What is consolidated and what is known follow from a version's ancestors, so moving the head needs no edits.
LINEAGE = """WITH RECURSIVE lineage(id) AS (
    SELECT :version UNION SELECT parent FROM versions JOIN lineage USING (id) WHERE parent IS NOT NULL)"""


class Moment(NamedTuple):
    """What long work started from."""

    version: int | None
    digest: str | None
    erasures: int


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / FILE_NAME

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        """A memory that was never written reads as an empty one, and reading creates no file."""
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction(write=True)

    def compact(self) -> None:
        """Write the file anew. Rows that moved between pages leave copies that even a secure delete misses."""
        with self._transaction(write=True) as db:
            db.commit()
            db.execute("VACUUM")

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            if write:
                self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                self.path.touch(mode=0o600)
            with closing(_begin(self.path if self.path.exists() else None, write)) as connection:
                yield connection
                connection.commit()
        except (sqlite3.Error, OSError) as error:
            verb, path = "write" if write else "read", getattr(error, "filename", None) or self.path
            cause = getattr(error, "strerror", None) or error
            raise HybridmemError(f"Cannot {verb} {path}: {cause}. What was stored before is unchanged.") from error


def _begin(path: Path | None, write: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)
    try:
        for setting in ("secure_delete = ON", "synchronous = EXTRA", "temp_store = MEMORY"):
            connection.execute(f"PRAGMA {setting}")
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise InputError(f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade hybridmem.")
        if found == 0 and path and not write:
            connection.close()
            return _begin(None, write)
        for statement in _SCHEMA if found == 0 else ():
            connection.execute(statement)
    except BaseException:
        connection.close()
        raise
    return connection


def moment(db: sqlite3.Connection) -> Moment:
    row = db.execute("SELECT head, digest, erasures FROM memory LEFT JOIN versions ON head = id").fetchone()
    return Moment(*row) if row else Moment(None, None, 0)


def require(db: sqlite3.Connection, since: Moment) -> None:
    if moment(db) != since:
        raise StaleError("Another sleep, a rollback or a forget changed the memory meanwhile. Try again.")


def to_json(value: Any) -> str:
    return json.dumps(value, default=asdict, ensure_ascii=False)


def now() -> str:
    return timestamp(datetime.now(UTC))
