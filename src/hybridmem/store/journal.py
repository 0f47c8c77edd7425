"""Open sessions. Each turn is written as it is said, so a crash loses none."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.records import Episode, OpenSession, Skipped, Turn, offset
from hybridmem.store import secrets
from hybridmem.store.archive import Archive
from hybridmem.store.database import AS_BOOL, Database, now

if TYPE_CHECKING:
    from filelock import BaseFileLock

SOURCE = "chat"
_LOG = logging.getLogger(__name__)


class Journal:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.folder = db.folder / "sessions"

    def listed(self) -> list[OpenSession]:
        count = "SELECT count(*) FROM session_turns WHERE session = id"
        rows = self._db.rows(f"SELECT id, ({count}), saved {AS_BOOL}, spoken FROM sessions ORDER BY rowid")
        return [OpenSession(*row) for row in rows]

    def turns(self, session: str) -> list[Turn]:
        query = "SELECT role, content FROM session_turns WHERE session = ? ORDER BY number"
        return [Turn(*row) for row in self._db.rows(query, session)]

    def seed(self, session: str) -> int | None:
        """Give a session's seed, or None if it is not open."""
        return self._db.value("SELECT seed FROM sessions WHERE id = ?", session)

    def episodes(self) -> dict[str, Episode]:
        """Give what each open session has said so far, by its id."""
        names = self._db.column("SELECT id FROM sessions ORDER BY rowid")
        return {name: Episode(SOURCE, tuple(self.turns(name)), id=name) for name in names}

    def state_file(self, session: str) -> Path:
        return self.folder / f"{session}.safetensors"

    def claim(self, session: str) -> "BaseFileLock":
        """Take the lock of whoever has the session open. The system lets go of it when a process dies."""
        from filelock import FileLock, Timeout

        with self._db.write():
            self.folder.mkdir(exist_ok=True, mode=0o700)
            lock = FileLock(self.folder / f"{session}.lock", timeout=0, mode=0o600, thread_local=False)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(f"Session {session} is open elsewhere. Close it there, or fork it.") from None
        return lock

    def begin(self, session: str, seed: int, turns: Sequence[Turn], parent: str | None) -> "BaseFileLock":
        """Start a session, and claim it. A fork joins the family of its `parent`."""
        with ExitStack() as failing:
            with self._db.write():
                family = self._db.value("SELECT family FROM sessions WHERE id = ?", parent) or session
                self._db.insert("sessions", id=session, spoken=now(), seed=seed, family=family)
                self.write_turns(session, 0, turns)
                lock = self.claim(session)
                failing.callback(lock.release)
            failing.pop_all()
        return lock

    def put(self, session: str, first: int, turns: Sequence[Turn]) -> None:
        """Add what has just been said, from turn number `first`. A session that has been forgotten takes no more."""
        with self._db.write():
            if turns and self._db.change("UPDATE sessions SET saved = 0, spoken = ? WHERE id = ?", now(), session):
                self.write_turns(session, first, turns)

    def write_turns(self, session: str, first: int, turns: Sequence[Turn]) -> None:
        for number, turn in enumerate(turns, first):
            content = secrets.mask(turn.content)
            self._db.change("REPLACE INTO session_turns VALUES (?, ?, ?, ?)", session, number, turn.role, content)
            if content != turn.content:
                _LOG.warning("In message %d of session %s, %s", number + 1, session, secrets.NOTICE)

    def save(self, session: str, erasures: int, state: bytes) -> None:
        """Mark a session as saved. `state` is kept only if it holds nothing that was forgotten or masked."""
        with self._db.write():
            masked = any(secrets.MASK in turn.content for turn in self.turns(session))
            if self._db.moment().erasures == erasures and not masked:
                write_atomically(self.state_file(session), state)
            self._db.change("UPDATE sessions SET saved = 1 WHERE id = ?", session)

    def close(self, session: str, keep: bool) -> Episode | Skipped | None:
        """End a session that the caller has claimed. With `keep`, what is new in it becomes an episode."""
        stored = None
        with self._db.write():
            said = tuple(turn for turn in self.turns(session) if turn.role != "system" and turn.content)
            if keep and any(turn.role == "user" for turn in said):
                # Its date is that of its last turn, however long it has lain saved since.
                spoken, family = self._db.row("SELECT spoken, family FROM sessions WHERE id = ?", session)
                episode = Episode(SOURCE, said, spoken, offsets=(offset(datetime.now().astimezone()),) * len(said))
                # Format 1 did not record which sessions are forks, so they are known by their words.
                stored = Archive(self._db).add(episode, "live" if family else "again", family)
            self._db.change("DELETE FROM sessions WHERE id = ?", session)
            self.state_file(session).unlink(missing_ok=True)
        return stored

    def recover(self) -> None:
        """Close the sessions that were neither saved nor closed, and that no process has open."""
        for session in self._db.column("SELECT id FROM sessions WHERE NOT saved ORDER BY rowid"):
            try:
                lock = self.claim(session)
            except InputError:
                continue
            try:
                self.close(session, keep=True)
            finally:
                lock.release()
