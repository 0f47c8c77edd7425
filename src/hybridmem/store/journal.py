"""Open sessions. Each turn is written as it is said, so a crash loses none."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.records import Episode, OpenSession, Skipped, Turn, offset
from hybridmem.store import archive, secrets
from hybridmem.store.database import Database, moment, now
from hybridmem.store.novelty import Origin

if TYPE_CHECKING:
    from filelock import BaseFileLock

SOURCE = "chat"
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Draft:
    turns: list[Turn]
    seed: int


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.folder = database.folder / "sessions"

    def claim(self, session: str) -> "BaseFileLock":
        """Take the lock of whoever has the session open. The system lets go of it when a process dies."""
        with self._database.write():
            return self._lock(session)

    def begin(self, session: str, seed: int, turns: Sequence[Turn]) -> "BaseFileLock":
        """Start a session, and claim it."""
        with ExitStack() as failing:
            with self._database.write() as db:
                row = session, now(), seed, _family(db, turns) or session
                db.execute("INSERT INTO sessions (id, spoken, seed, family) VALUES (?, ?, ?, ?)", row)
                _put(db, session, 0, turns)
                lock = self._lock(session)
                failing.callback(lock.release)
            failing.pop_all()
        return lock

    def _lock(self, session: str) -> "BaseFileLock":
        from filelock import FileLock, Timeout

        self.folder.mkdir(exist_ok=True, mode=0o700)
        lock = FileLock(self.folder / f"{session}.lock", timeout=0, mode=0o600, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Session {session} is open elsewhere. Close it there, or fork it.") from None
        return lock

    def put(self, session: str, first: int, turns: Sequence[Turn]) -> None:
        """Write turns from number `first`. A session that has been forgotten takes no more."""
        with self._database.write() as db:
            query = "UPDATE sessions SET saved = 0, spoken = ? WHERE id = ?"
            if turns and db.execute(query, (now(), session)).rowcount:
                _put(db, session, first, turns)

    def draft(self, session: str) -> Draft | None:
        with self._database.read() as db:
            row = db.execute("SELECT seed FROM sessions WHERE id = ?", (session,)).fetchone()
            return row and Draft(turns(db, session), row[0])

    def save(self, session: str, erasures: int, state: bytes) -> None:
        """Mark a session as saved. `state` is kept only if it holds nothing that was forgotten or masked."""
        with self._database.write() as db:
            masked = any(secrets.MASK in turn.content for turn in turns(db, session))
            if moment(db).erasures == erasures and not masked:
                write_atomically(self.state_file(session), state)
            db.execute("UPDATE sessions SET saved = 1 WHERE id = ?", (session,))

    def state_file(self, session: str) -> Path:
        return self.folder / f"{session}.safetensors"

    def close(self, session: str, keep: bool) -> Episode | Skipped | None:
        """End a session that the caller has claimed. With `keep`, what is new in it becomes an episode."""
        with self._database.write() as db:
            said = tuple(turn for turn in turns(db, session) if turn.role != "system" and turn.content)
            # Its date is that of its last turn, however long it has lain saved since.
            row = db.execute("SELECT spoken, family FROM sessions WHERE id = ?", (session,)).fetchone()
            told = keep and any(turn.role == "user" for turn in said)
            zone = (offset(datetime.now().astimezone()),) * len(said)
            stored = None
            if told:
                # Format 1 did not record which sessions are forks, so they are known by their words.
                origin: Origin = "live" if row[1] else "again"
                stored = archive.add(db, Episode(SOURCE, said, row[0], offsets=zone), origin, row[1])
            remove(db, session)
            self.state_file(session).unlink(missing_ok=True)
        return stored

    def recover(self) -> None:
        """Close the sessions that were neither saved nor closed, and that no process has open."""
        with self._database.read() as db:
            unsaved = [session.id for session in listed(db) if not session.saved]
        for session in unsaved:
            try:
                lock = self.claim(session)
            except InputError:
                continue
            try:
                self.close(session, keep=True)
            finally:
                lock.release()


def listed(db: sqlite3.Connection) -> list[OpenSession]:
    count = "SELECT count(*) FROM session_turns WHERE session = id"
    rows = db.execute(f"SELECT id, ({count}), saved, spoken FROM sessions ORDER BY rowid")
    return [OpenSession(name, turns, bool(saved), spoken) for name, turns, saved, spoken in rows]


def turns(db: sqlite3.Connection, session: str) -> list[Turn]:
    query = "SELECT role, content FROM session_turns WHERE session = ? ORDER BY number"
    return [Turn(*row) for row in db.execute(query, (session,))]


def remove(db: sqlite3.Connection, session: str) -> None:
    db.execute("DELETE FROM sessions WHERE id = ?", (session,))
    db.execute("DELETE FROM session_turns WHERE session = ?", (session,))


def rewrite(db: sqlite3.Connection, session: str, said: Sequence[Turn]) -> None:
    """Replace a session's turns, after some of their words have been forgotten."""
    _put(db, session, 0, said)


def _family(db: sqlite3.Connection, said: Sequence[Turn]) -> str | None:
    """Find the family of a fork's parent, which is open. Only a fork begins with a reply already given."""
    if not said or said[-1].role != "assistant" or not said[-1].content:
        return None
    opening = [Turn(turn.role, secrets.mask(turn.content)) for turn in said[:-1]]
    rows = db.execute("SELECT id, family FROM sessions ORDER BY spoken DESC").fetchall()
    return next((family for name, family in rows if turns(db, name)[:-1] == opening), None)


def _put(db: sqlite3.Connection, session: str, first: int, said: Sequence[Turn]) -> None:
    for number, turn in enumerate(said, first):
        content = secrets.mask(turn.content)
        db.execute("INSERT OR REPLACE INTO session_turns VALUES (?, ?, ?, ?)", (session, number, turn.role, content))
        if content != turn.content:
            _LOG.warning("In message %d of session %s, %s", number + 1, session, secrets.NOTICE)
