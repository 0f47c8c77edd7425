"""Messages that were sent not to be stored. A client resends them as history, and they must not be stored then.

A reply that was written with a private turn in view may repeat it in any words, so that reply is private too.
"""

import hmac
import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from hybridmem.engine import reasoning
from hybridmem.errors import HybridmemError
from hybridmem.records import Turn, clean_text
from hybridmem.store.marks import key_file, user_key

# No memory's name begins with a dot.
FILE_NAME = ".private.db"
_LOG = logging.getLogger("uvicorn.error")
# A reply is known by its opening, since a client that stops it has less of it than we do.
_OPENING = 32


class PrivateMessages:
    """It holds only keyed hashes, and the key is not in the folder, so a guess cannot be tested from there."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._has_warned = False

    def add(self, name: str, turns: Sequence[Turn], first: int = 0) -> None:
        """Mark the turns from number `first` as private."""
        marks = [mark for forms in _marks(name, turns)[first:] for mark in forms]
        with self._open() as db:
            db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?)", (name, _mark(user_key())))
            db.executemany("INSERT OR IGNORE INTO marks VALUES (?)", zip(marks))

    def remove(self, name: str, turns: Sequence[Turn], first: int) -> None:
        """Unmark the turns from number `first`, which are being stored."""
        if self._path.exists():
            marks = [mark for forms in _marks(name, turns)[first:] for mark in forms]
            with self._open() as db:
                db.executemany("DELETE FROM marks WHERE mark = ?", zip(marks))

    def public(self, name: str, turns: Sequence[Turn], unseen: bool = False) -> tuple[list[Turn], bool]:
        """Return the turns that may be stored, and whether a reply to them would have a private one in view.

        With `unseen`, the conversation began with turns that only the upstream has.
        """
        if not self._path.exists():
            return list(turns), False
        kept = []
        with self._open() as db:
            keys = {mark for (mark,) in db.execute("SELECT mark FROM keys WHERE memory = ?", (name,))}
            if keys - {_mark(user_key())}:
                latest = self._latest(turns)
                return latest, unseen or latest != [turn for turn in turns if turn.role in ("user", "assistant")]
            in_view = unseen and bool(keys)
            is_private = False
            for turn, forms in zip(turns, _marks(name, turns), strict=True):
                marked = bool(forms and db.execute("SELECT 1 FROM marks WHERE mark = ?", forms[:1]).fetchone())
                if turn.role == "user":
                    # To say it again as a new message is to want it stored.
                    marked = marked and turn is not turns[-1]
                    is_private = marked
                in_view = in_view or marked
                if not is_private and not (in_view and turn.role == "assistant"):
                    kept.append(turn)
        return [] if is_private else kept, in_view

    def _latest(self, turns: Sequence[Turn]) -> list[Turn]:
        """With marks that another key made, any turn may be a private one, but for a new message."""
        if not self._has_warned:
            self._has_warned = True
            _LOG.warning(
                "%s was made with another key than %s, so only new messages are stored.", self._path, key_file()
            )
        return [turn for turn in turns[-1:] if turn.role == "user"]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS marks (mark BLOB PRIMARY KEY) WITHOUT ROWID")
                db.execute("CREATE TABLE IF NOT EXISTS keys (memory TEXT, mark BLOB, PRIMARY KEY (memory, mark))")
                yield db
        except (sqlite3.Error, OSError) as error:
            raise HybridmemError(f"The list of private messages, {self._path}, cannot be used: {error}") from error


def _marks(name: str, turns: Sequence[Turn]) -> list[list[bytes]]:
    """List each turn's marks. It is looked up by the first.

    "Noted." is private only after the same message, or at the top of a history that has been trimmed of that.
    """
    key = user_key()
    marks = []
    message = ""
    for turn in turns:
        opening = " ".join(reasoning.remove(clean_text(turn.content)).split())[:_OPENING]
        if turn.role == "user":
            message = turn.content
            marks.append([_mark(key, name, message)])
        elif turn.role == "assistant" and opening:
            marks.append([_mark(key, name, message, opening), _mark(key, name, "", opening)])
        else:
            marks.append([])
    return marks


def _mark(key: bytes, *parts: str) -> bytes:
    return hmac.digest(key, json.dumps(parts).encode(), "sha256")[:16]
