"""The notes: each sentence, line or definition of the archive, and whether it still holds."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence

from hybridmem.errors import InputError
from hybridmem.records import TELLERS, Note
from hybridmem.store import cutting, terms
from hybridmem.store.database import AMONG, AS_BOOL, Database

FORGET_REQUEST = "forget request"
"""The kind of a note that asks to have something forgotten. It is no fact, though it may repeat one."""
UNDONE = "(SELECT number FROM episodes WHERE rolled_back)"
_BEFORE_CHARACTERS = 160


def _is_current(note: str) -> str:
    """Give the condition that no edit has deleted this note, and that nothing corrects it. A rollback undoes both."""
    return f"""(({note}.deleted IS NULL OR {note}.deleted IN {UNDONE}) AND NOT EXISTS (
        SELECT 1 FROM corrections JOIN notes AS correction ON correction.number = later
        WHERE earlier = {note}.number AND correction.episode NOT IN {UNDONE}))"""


def is_usable(note: str = "notes", replies: bool = False) -> str:
    """Give the condition that an answer may rest on this note."""
    told = "" if replies else f"{note}.role IN {TELLERS} AND"
    return f"{told} {note}.kind != '{FORGET_REQUEST}' AND {note}.episode NOT IN {UNDONE} AND {_is_current(note)}"


def _columns(text: str, current: str, before: str = "''", corrects: str = "''", names: str = "name, title") -> str:
    """List a `Note`'s fields in their order."""
    return f"""notes.id, {text}, {text}, episodes.id, date, {current} {AS_BOOL}, kind, speaker, turn, start, role,
        coalesce(({before}), ''), coalesce(({corrects}), ''), {names}, source, local, notes.number,
        rolled_back {AS_BOOL}"""


_BEFORE = f"""SELECT iif(above.speaker != '', above.speaker || ': ', CASE above.role
        WHEN 'user' THEN 'User: ' WHEN 'assistant' THEN 'Assistant: ' ELSE '' END)
        || substr(above.text, -{_BEFORE_CHARACTERS})
    FROM notes AS above WHERE above.number = notes.previous AND {is_usable("above", replies=True)}"""
_CORRECTS = f"""SELECT old.text FROM corrections JOIN notes AS old ON old.number = earlier
    WHERE later = notes.number AND old.episode NOT IN {UNDONE} ORDER BY earlier"""
_WHOLE = _columns("notes.text", _is_current("notes"), _BEFORE, _CORRECTS)
_WITHOUT_TEXT = _columns("''", _is_current("notes"), names="'', ''")
_BARE = _columns("notes.text", "1")
_AS_SAID = "date, episodes.number, turn, start"
_CHAIN = """WITH RECURSIVE chain(number) AS (
        SELECT ? UNION SELECT iif(earlier = number, later, earlier)
        FROM chain JOIN corrections ON earlier = number OR later = number)
    SELECT number FROM chain"""


class Notebook:
    def __init__(self, db: Database) -> None:
        self._db = db

    def select(self, condition: str, *values: object, order: str = _AS_SAID, columns: str = _WHOLE) -> list[Note]:
        query = f"SELECT {columns} FROM notes JOIN episodes ON notes.episode = episodes.number WHERE {condition}"
        return [Note(*row) for row in self._db.rows(f"{query} ORDER BY {order}", *values)]

    def of(self, episode: str) -> list[Note]:
        """List all the notes of an episode, replies included."""
        return self.select("episodes.id = ?", episode, order="turn, start")

    def told(self, episode: str) -> list[Note]:
        """List what the user or a document says in an episode. Replies and source code are left out."""
        return [note for note in self.of(episode) if note.role in TELLERS and note.kind != "code"]

    def everything(self) -> list[Note]:
        """List every note as it stands in its episode. It is quick, since it looks up no other notes."""
        return self.select("1", order="episodes.number, turn, start", columns=_BARE)

    def get(self, ids: Sequence[str]) -> dict[str, Note]:
        return {note.id: note for note in self.select(f"notes.id {AMONG}", ids)}

    def numbered(self, numbers: Sequence[int], with_text: bool = True) -> list[Note]:
        """Give the notes in the order of `numbers`, less any that have just been forgotten."""
        notes = self.select(f"notes.number {AMONG}", numbers, columns=_WHOLE if with_text else _WITHOUT_TEXT)
        by_number = {note.number: note for note in notes}
        return [by_number[number] for number in numbers if number in by_number]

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
            usable = db.column(f"SELECT number FROM notes WHERE number {AMONG} AND {is_usable(replies=True)}", numbers)
            return self.numbered([number for number in numbers if number in (note.number, *usable)])

    def told_before(self, note: int | None) -> int | None:
        """Find the note that the user or the document said before this one, passing over replies."""
        query = """SELECT above.number, above.role FROM notes JOIN notes AS above ON above.number = notes.previous
            WHERE notes.number = ?"""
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
        return self.select(f"kind {AMONG} AND {is_usable()}", kinds)[::-1]

    def set_kinds(self, kinds: Mapping[str, str]) -> None:
        """Record the kind that a model found for each note, by its id. Replies and code keep theirs."""
        self._db.change_each(
            "UPDATE notes SET kind = ?2 WHERE id = ?1 AND kind NOT IN ('code', 'reply')", kinds.items()
        )

    def resolve(self, name: str) -> Note:
        """Find the note whose id begins with `name`."""
        notes = []
        if len(name) >= 5 and name.isascii() and name.isalnum():
            notes = self.select("notes.id BETWEEN ? AND ?", name.lower(), f"{name.lower()}~")
        if len(notes) > 1:
            raise InputError(f"More than one id begins with {name!r}. Give more of it.")
        if not notes:
            raise InputError(f"There is no note {name!r}. Give at least 5 characters of an id from `hybridmem notes`.")
        return notes[0]

    def corrections(self) -> dict[str, str]:
        """Map the id of each note that the user has corrected to that of the latest correction."""
        return dict(self.correction_pairs(rolled_back=False))

    def correction_pairs(self, rolled_back: bool = True) -> list[tuple[str, str]]:
        """List the id of each corrected note with that of each of its corrections, the latest correction last."""
        query = f"""SELECT old.id, new.id FROM corrections JOIN notes AS old ON old.number = earlier
            JOIN notes AS new ON new.number = later WHERE ? OR new.episode NOT IN {UNDONE}
            ORDER BY new.episode, later DESC, earlier"""
        return self._db.rows(query, rolled_back)

    def correct(self, note: int, corrections: Sequence[int]) -> None:
        """Retire a note in favour of `corrections`, and with it every earlier correction of the same fact."""
        for earlier in set(self._db.column(_CHAIN, note)) - set(corrections):
            self._db.change("INSERT OR IGNORE INTO corrections SELECT ?, value FROM json_each(?)", earlier, corrections)
        self.index_again(corrections)

    def insert(self, episode: int, note: Note, previous: int | None, said: str) -> int:
        """Store a note of the episode with this number, under a random id. Give the note's number."""
        fields = ("turn", "start", "role", "speaker", "kind", "name", "date", "local", "text")
        columns = {field: getattr(note, field) for field in fields}
        columns["id"] = f"n{secrets.token_hex(6)[:11]}"
        number = self._db.insert("notes", episode=episode, previous=previous, key=key(note), said=said, **columns)
        self._index(number, note)
        return number

    def rewrite(self, number: int, note: Note) -> None:
        """Give a stored note the words and the position of `note`."""
        statement = "UPDATE notes SET (start, text, name, speaker, key) = (?, ?, ?, ?, ?) WHERE number = ?"
        self._db.change(statement, note.start, note.text, note.name, note.speaker, key(note), number)
        self.index_again([number])

    def erase(self, numbers: Sequence[int]) -> None:
        """Erase notes, and mend those that followed or corrected them."""
        db = self._db
        survivor_before: dict[int | None, int | None] = {}
        for number, previous in db.rows(f"SELECT number, previous FROM notes WHERE number {AMONG} ORDER BY 1", numbers):
            survivor_before[number] = survivor_before.get(previous, previous)
        db.change(f"DELETE FROM notes WHERE number {AMONG}", numbers)
        db.change(f"DELETE FROM holdings WHERE note {AMONG}", numbers)
        mended = db.column(f"SELECT later FROM corrections WHERE earlier {AMONG}", numbers)
        db.change(f"DELETE FROM corrections WHERE earlier {AMONG} OR later {AMONG}", numbers, numbers)
        for number, previous in db.rows(f"SELECT number, previous FROM notes WHERE previous {AMONG}", numbers):
            db.change("UPDATE notes SET previous = ? WHERE number = ?", survivor_before[previous], number)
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


def is_note(name: str) -> bool:
    """Tell a note's id from an episode's, which is hexadecimal."""
    return name.lower().startswith("n")


def key(note: Note) -> int:
    """Hash a note's words, to find them when they are sent again. It is erased with them."""
    words = " ".join([note.role, note.label, *cutting.body(note).split()])
    return int.from_bytes(hashlib.blake2b(words.encode(), digest_size=8).digest(), signed=True)
