"""The notes: each sentence, line or definition of the archive, and whether it still holds."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hybridmem.errors import InputError
from hybridmem.records import TELLERS, Episode, Note
from hybridmem.store import cutting, terms
from hybridmem.store.database import AMONG, AS_BOOL, Database
from hybridmem.store.schema import FORGET_REQUEST

NOTES = "notes JOIN episodes ON notes.episode = episodes.number"
CORRECTIONS = "corrections JOIN notes AS old ON old.number = earlier JOIN notes AS new ON new.number = later"
# A `Note`'s fields in their order: first those that need no look at other notes, and then all.
_BARE = f"""notes.id, text, text, episodes.id, date, kind, speaker, turn, start, role, name, title, source, local,
    notes.number, rolled_back {AS_BOOL}"""
_CURRENT = f"EXISTS (SELECT 1 FROM current WHERE current.number = notes.number) {AS_BOOL}"
_BEFORE = """SELECT iif(speaker != '', speaker || ': ', CASE role WHEN 'user' THEN 'User: '
    WHEN 'assistant' THEN 'Assistant: ' ELSE '' END) || substr(text, -160) FROM usable WHERE number = notes.previous"""
_CORRECTS = f"SELECT old.text FROM {CORRECTIONS} WHERE later = notes.number AND old.episode NOT IN undone"
_WHOLE = f"{_BARE}, {_CURRENT}, coalesce(({_BEFORE}), ''), coalesce(({_CORRECTS} ORDER BY earlier), '')"
_NO_TEXT: dict[str, Any] = dict.fromkeys(["text", "quote", "name", "title", "before", "corrects"], "")
_CHAIN = """WITH RECURSIVE chain(number) AS (
        SELECT ? UNION SELECT iif(earlier = number, later, earlier)
        FROM chain JOIN corrections ON earlier = number OR later = number)
    SELECT number FROM chain"""


class Notebook:
    def __init__(self, db: Database) -> None:
        self._db = db

    def select(self, condition: str, *values: object, order: str = "date, episodes.number, turn, start") -> list[Note]:
        rows = self._db.rows(f"SELECT {_WHOLE} FROM {NOTES} WHERE {condition} ORDER BY {order}", *values)
        return [Note(*row) for row in rows]

    def everything(self) -> list[Note]:
        """List every note as it stands in its episode. It is quick, since it looks up no other notes."""
        return [Note(*row) for row in self._db.rows(f"SELECT {_BARE} FROM {NOTES} ORDER BY episode, turn, start")]

    def of(self, episode: str) -> list[Note]:
        """List all the notes of an episode, replies included."""
        return self.select("episodes.id = ?", episode, order="turn, start")

    def told(self, episode: str) -> list[Note]:
        """List what the user or a document says in an episode. Replies and source code are left out."""
        return [note for note in self.of(episode) if note.role in TELLERS and note.kind != "code"]

    def get(self, ids: Sequence[str]) -> dict[str, Note]:
        return {note.id: note for note in self.select(f"notes.id {AMONG}", ids)}

    def numbered(self, numbers: Sequence[int], with_text: bool = True) -> list[Note]:
        """Give the notes in the order of `numbers`, less any that have just been forgotten."""
        notes = {note.number: note for note in self.select(f"notes.number {AMONG}", numbers)}
        ordered = [notes[number] for number in numbers if number in notes]
        return ordered if with_text else [replace(note, **_NO_TEXT) for note in ordered]

    def around(self, note: Note, before: int = 1, after: int = 1) -> list[Note]:
        """List the usable notes that were said just before and after this one, with it among them."""
        db = self._db
        numbers = [note.number]
        with db.read():
            for _ in range(before):
                numbers[:0] = db.column("SELECT previous FROM notes WHERE number = ? AND previous", numbers[0])
            for _ in range(after):
                query = "SELECT number FROM notes WHERE previous = ? AND deleted IS NULL ORDER BY number LIMIT 1"
                numbers += db.column(query, numbers[-1])
            usable = db.column(f"SELECT number FROM usable WHERE number {AMONG}", numbers)
            return self.numbered([number for number in numbers if number in (note.number, *usable)])

    def told_before(self, note: int | None) -> int | None:
        """Find the note that the user or the document said before this one, passing over replies."""
        query = "SELECT number, role FROM notes WHERE number = (SELECT previous FROM notes WHERE number = ?)"
        role = None
        while note and role not in TELLERS:
            note, role = self._db.row(query, note) or (None, None)
        return note

    def listed(self, replaced: bool = True) -> list[Note]:
        """List what the user and documents have said, oldest first, less what was rolled back."""
        notes = self.select(f"role IN {TELLERS} AND kind != ? AND NOT rolled_back", FORGET_REQUEST)
        return [note for note in notes if replaced or note.current]

    def of_kinds(self, kinds: Sequence[str]) -> list[Note]:
        """List the usable notes of these kinds, newest first."""
        return self.select(f"notes.number IN (SELECT number FROM usable WHERE kind {AMONG})", kinds)[::-1]

    def set_kinds(self, kinds: Mapping[str, str]) -> None:
        """Record the kind that a model found for each note, by its id. Replies and code keep theirs."""
        statement = "UPDATE notes SET kind = ?2 WHERE id = ?1 AND kind NOT IN ('code', 'reply')"
        self._db.change_each(statement, kinds.items())

    def resolve(self, name: str) -> Note:
        """Find the note whose id begins with `name`."""
        is_id = len(name) >= 5 and name.isascii() and name.isalnum()
        notes = self.select("notes.id GLOB ?", f"{name.lower()}*") if is_id else []
        if len(notes) > 1:
            raise InputError(f"More than one id begins with {name!r}. Give more of it.")
        if not notes:
            raise InputError(f"There is no note {name!r}. Give at least 5 characters of an id from `hybridmem notes`.")
        return notes[0]

    def corrections(self) -> dict[str, str]:
        """Map the id of each note that the user has corrected to that of the latest correction."""
        query = f"SELECT old.id, new.id FROM {CORRECTIONS} WHERE new.episode NOT IN undone"
        return dict(self._db.rows(f"{query} ORDER BY new.episode, later DESC"))

    def correct(self, note: int, corrections: Sequence[int]) -> None:
        """Retire a note in favour of `corrections`, and with it every earlier correction of the same fact."""
        for earlier in set(self._db.column(_CHAIN, note)) - set(corrections):
            self._db.change("INSERT OR IGNORE INTO corrections SELECT ?, value FROM json_each(?)", earlier, corrections)
        self.index_again(corrections)

    def insert(self, episode: int, note: Note, previous: int | None, said: str) -> int:
        """Store a note of the episode with this number, under a random id. Give the note's number."""
        name = f"n{secrets.token_hex(6)[:11]}"
        fields = ("turn", "start", "role", "speaker", "kind", "name", "date", "local", "text")
        columns = {field: getattr(note, field) for field in fields}
        number = self._db.insert(
            "notes", id=name, episode=episode, previous=previous, key=key(note), said=said, **columns
        )
        self._index(number, note)
        return number

    def cut_again(self, number: int, episode: Episode, turn: int, first: int, last: int) -> None:
        """Make the stored notes in a span of a shortened episode into those that it is now cut into.

        Most stay as they are. But two lines may now read as one, and a label or a speaker may have gone with the cut.
        """
        stored = self.select("episode = ? AND turn = ? AND start BETWEEN ? AND ?", number, turn, first, last - 1)
        by_end = {note.end: note for note in stored}
        previous = self._db.value("SELECT previous FROM notes WHERE number = ?", stored[0].number) if stored else None
        for note in cutting.cut_span(episode, turn, first, last):
            old = by_end.pop(note.end, None)
            previous = old.number if old else self.insert(number, note, previous, episode.said(turn))
            if old and _has_changed(old, note, episode.turns[turn].content):
                words = {"text": note.text, "name": note.name, "speaker": note.speaker, "key": key(note)}
                self._db.update("notes", old.number, start=note.start, **words)
                self.index_again([old.number])
        self.erase([note.number for note in by_end.values()])

    def erase(self, numbers: Sequence[int]) -> None:
        """Erase notes, and mend those that followed or corrected them."""
        db = self._db
        survivor_before: dict[int | None, int | None] = {}
        for number, previous in db.rows(f"SELECT number, previous FROM notes WHERE number {AMONG} ORDER BY 1", numbers):
            survivor_before[number] = survivor_before.get(previous, previous)
        mended = db.column(f"SELECT later FROM corrections WHERE earlier {AMONG}", numbers)
        db.change(f"DELETE FROM notes WHERE number {AMONG}", numbers)
        for number, previous in db.rows(f"SELECT number, previous FROM notes WHERE previous {AMONG}", numbers):
            db.update("notes", number, previous=survivor_before[previous])
            mended.append(number)
        self.index_again(list({*numbers, *mended}))

    def index_again(self, numbers: Sequence[int]) -> None:
        """Index the words of these notes anew, and drop their vectors, which may rest on words that have changed."""
        self._db.change_each("DELETE FROM words WHERE rowid = ?", zip(numbers))
        self._db.change(f"DELETE FROM vectors WHERE note {AMONG}", numbers)
        for note in self.numbered(numbers):
            self._index(note.number, note)

    def _index(self, number: int, note: Note) -> None:
        words = terms.indexed(" ".join([note.text, note.speaker, note.name, note.title, note.corrects]))
        self._db.insert("words", rowid=number, terms=" ".join(words))


def _has_changed(old: Note, new: Note, text: str) -> bool:
    """Compare a note with its new cut. It keeps its label or speaker for as long as that stands in the text."""
    label = old.name or old.speaker
    return new.text != old.text or (label != (new.name or new.speaker) and label not in text)


def is_note(name: str) -> bool:
    """Tell a note's id from an episode's, which is hexadecimal."""
    return name.lower().startswith("n")


def key(note: Note) -> int:
    """Hash a note's words, to find them when they are sent again. It is erased with them."""
    words = " ".join([note.role, note.label, *cutting.body(note).split()])
    return int.from_bytes(hashlib.blake2b(words.encode(), digest_size=8).digest(), signed=True)
