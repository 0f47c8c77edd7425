"""Keyed hashes by which forgotten words are known when they are sent again.

Whoever can tell that a line is the forgotten one can also test guesses at it. So the key is the user's, and is kept
outside every memory. A copy of a memory that has travelled without it cannot tell, so it takes no file or request.
"""

import hashlib
import json
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from hybridmem.errors import HybridmemError
from hybridmem.records import DOCUMENT, TELLERS, Note
from hybridmem.store import cutting, terms
from hybridmem.store.database import Database

Form = tuple[object, ...]
"""What is hashed: some words, and where they count as forgotten."""
Hits = list[tuple[Note, Form]]
"""Forgotten notes, each with a form that tells so."""

# In words. A sentence so long is forgotten wherever it stands, and a shorter one only where it was said.
_STATEMENT = 3
_REPLY = 8
_LONG_WORD = 7
_MOST_JOINED = 6
_OTHER_KEYS = "forgotten WHERE mark BETWEEN 'key ' AND 'key ~' AND mark != ?"


def key_file() -> Path:
    chosen = os.environ.get("HYBRIDMEM_KEY_FILE")
    if chosen:
        return Path(chosen)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "hybridmem" / "forgetting.key"


def user_key() -> bytes:
    """Read the user's secret key, which is made on first use."""
    path = key_file()
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.NamedTemporaryFile(dir=path.parent) as file, suppress(FileExistsError):
                file.write(secrets.token_hex(32).encode())
                file.flush()
                os.fsync(file.fileno())
                # Unlike a rename, a link leaves alone a key that another process has just made.
                os.link(file.name, path)
        return hashlib.sha256(path.read_bytes().strip()).digest()
    except OSError as error:
        raise HybridmemError(
            f"Cannot use the key {path}: {error.strerror}. Set HYBRIDMEM_KEY_FILE to a path outside the memory."
        ) from error


class Marks:
    """The marks of one memory."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.salt = db.value("SELECT salt FROM store")
        self._key = hashlib.blake2b(self.salt, key=user_key()).digest()
        self._own_key = f"key {self._mark(())}"

    def has(self, form: Form) -> bool:
        return bool(self._db.rows("SELECT 1 FROM forgotten WHERE mark = ?", self._mark(form)))

    def keep(self, forms: Iterable[Form]) -> None:
        self._db.change_each("REPLACE INTO forgotten VALUES (?)", zip([self._own_key, *map(self._mark, forms)]))

    def lift(self, forms: Iterable[Form]) -> None:
        self._db.change_each("DELETE FROM forgotten WHERE mark = ?", zip(map(self._mark, forms)))

    def require_key(self, source: str) -> None:
        """Refuse new text if some marks were made with another key, since any line of it may be forgotten."""
        if self._db.rows(f"SELECT 1 FROM {_OTHER_KEYS}", self._own_key):
            raise HybridmemError(
                f"Nothing was stored from {source}, since it may hold what this memory has forgotten, and "
                f"{key_file()} is not the key that can tell. Copy the key from where it was forgotten. If that is "
                "lost, learn any file with --relearn, after which what it guarded can be learned again."
            )

    def give_up_other_keys(self) -> bool:
        """Go on without the other keys that some marks were made with, and tell whether there were any."""
        return self._db.change(f"DELETE FROM {_OTHER_KEYS}", self._own_key) > 0

    def _mark(self, form: Form) -> str:
        return hashlib.blake2b(json.dumps(form).encode(), key=self._key, digest_size=16).hexdigest()


def of(db: Database) -> Marks | None:
    """Give a memory's marks. One that has forgotten nothing has none, and needs no key."""
    return Marks(db) if db.rows("SELECT 1 FROM forgotten LIMIT 1") else None


def is_distinctive(note: Note) -> bool:
    """Tell whether the same words elsewhere are unlikely to be chance, as those of "yes" or "Thanks!" would be."""
    if note.role not in TELLERS:
        return terms.size(note.text) >= _REPLY
    if note.name or terms.size(note.text) >= _STATEMENT or sum(map(str.isdigit, note.text)) >= _STATEMENT:
        return True
    return max(map(len, terms.spelling(note.text))) >= _LONG_WORD


def forms_of(note: Note, previous: Note | None, is_still_said: bool) -> list[Form]:
    """List the forms under which a forgotten note is kept. `previous` is what its teller said before it."""
    forms = [_after(previous, note), in_file(note, note.source)]
    # Short questions, such as "Can you help me?", are asked in any number of other chats.
    is_common = note.text.endswith("?") and terms.size(note.text) < _REPLY and not any(map(str.isdigit, note.text))
    if is_distinctive(note) and not is_common and not is_still_said:
        forms.append(("anywhere", _words([note])))
        if note.label and terms.size(cutting.body(note)) >= _STATEMENT:
            forms.append(("unlabelled", terms.spelling(cutting.body(note))))
    return forms


def find(notes: Sequence[Note], has: Callable[[Form], bool], resent: bool = False, live: int | None = None) -> Hits:
    """Find the forgotten ones among an episode's notes.

    A `resent` history may have been trimmed of what stood before a short message. Its turn `live` is being said now,
    and may teach a fact again, so that is forgotten only as a repeat of the same request.
    """
    hits: Hits = []
    previous = None
    after_forgotten = False
    for note in notes:
        tried = [_after(previous, note)]
        # What stood before it may have been forgotten or trimmed away, and then a repeat cannot be told by that.
        if note.turn != live or after_forgotten or (previous is None and note.turn > 0):
            tried += _anywhere([note])
            if note.role == DOCUMENT or resent or after_forgotten:
                tried.append(in_file(note, note.source))
        if note.role not in TELLERS:
            tried += [("value", word) for word in _words([note])]
        forms = list(filter(has, tried))
        hits += product([note], forms)
        if note.role in TELLERS:
            previous = note
            after_forgotten = bool(forms)
    for run in wrapped(notes):
        if run[0].turn != live:
            hits += product(run, filter(has, _anywhere(run)))
    return hits


def wrapped(notes: Sequence[Note]) -> Iterator[Sequence[Note]]:
    """Find each run of notes that may be one sentence, wrapped into lines too short for the cutter to join."""
    for first in range(len(notes)):
        for last in range(first + 1, min(first + _MOST_JOINED, len(notes))):
            above = notes[last - 1]
            if above.text[-1] in ".!?" or above.turn != notes[last].turn or notes[last].start != above.end + 1:
                break
            yield notes[first : last + 1]


def wrapped_forms(notes: Sequence[Note]) -> list[Form]:
    """List the forms of the sentences that these forgotten notes may have been wrapped from."""
    return [("anywhere", _words(run)) for run in wrapped(notes) if run[-1].text[-1] in ".!?"]


def _anywhere(notes: Sequence[Note]) -> list[Form]:
    """List the forms that count anywhere. A transcript's line matches a chat's turn, but no other speaker's line."""
    bare = terms.spelling(" ".join(map(cutting.body, notes)))
    return [("anywhere", _words(notes)), ("anywhere" if notes[0].label else "unlabelled", bare)]


def in_file(note: Note, path: str) -> Form:
    """Give the form by which a note is forgotten wherever it stands in a file of this name."""
    return ("in", path.replace("\\", "/").rpartition("/")[2], _words([note]))


def _after(previous: Note | None, note: Note) -> Form:
    return ("after", _words([previous]) if previous else (), _words([note]))


def _words(notes: Sequence[Note]) -> tuple[str, ...]:
    return terms.spelling(" ".join([notes[0].label, *map(cutting.body, notes)]))
