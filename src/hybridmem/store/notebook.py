"""What the scribes wrote. It is kept like the archive, since no scribe need write the same again."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

from hybridmem.errors import InputError
from hybridmem.records import Episode, Note
from hybridmem.store import passages, search
from hybridmem.store.database import Database, to_json

Place = tuple[str, int, int, int]
"""An episode, a turn, and where some words in it start and stop."""

_DELETED = f"""EXISTS (
    SELECT 1 FROM entries WHERE note = {{}}.id AND deleted IS NOT NULL AND deleted NOT IN {search.UNDONE})"""
_LATER = f"""FROM replacements JOIN notes AS new ON later = new.id JOIN episodes AS its ON new.episode = its.id
    WHERE earlier = notes.id AND NOT its.rolled_back AND NOT {_DELETED.format("new")}"""
_CURRENT = f"NOT (EXISTS (SELECT 1 {_LATER}) OR {_DELETED.format('notes')})"
_NOTES = f"""SELECT notes.id, text, quote, episode, date, {_CURRENT}, kind, questions, speaker, turn, start, support
    FROM notes JOIN episodes ON episode = episodes.id"""
_AT = f"""FROM notes WHERE episode = ?1 AND turn = ?2 AND start BETWEEN ?3 - {passages.LONGEST} AND ?4 - 1
    AND start + length(quote) > ?3"""
_AS_SAID = "ORDER BY date, episodes.number, notes.number"


class Notebook:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_kinds(self, kinds: Sequence[str]) -> list[tuple[str, str]]:
        """The id and kind of each note of these kinds that has no other speaker, newest first."""
        query = """SELECT notes.id, kind FROM notes JOIN episodes ON episode = episodes.id
            WHERE kind IN (SELECT value FROM json_each(?)) AND speaker = '' AND NOT rolled_back
            ORDER BY date DESC, episodes.number DESC, notes.number DESC"""
        with self._database.read() as db:
            return db.execute(query, (to_json(kinds),)).fetchall()

    def unnoted(self) -> list[str]:
        """The episodes that no scribe has read."""
        with self._database.read() as db:
            return [name for (name,) in db.execute("SELECT id FROM episodes WHERE scribe IS NULL ORDER BY number")]

    def add(self, episode: Episode, scribe: str, notes: Sequence[Note]) -> None:
        """Unless the episode has been noted or forgotten meanwhile."""
        with self._database.write() as db:
            if db.execute(
                "UPDATE episodes SET scribe = ? WHERE id = ? AND scribe IS NULL", (scribe, episode.id)
            ).rowcount:
                db.executemany(
                    """INSERT INTO notes VALUES (NULL, :id, :episode, :turn, :start, :speaker, :kind, :text, :quote,
                    :questions, :support, :date)""",
                    [vars(note) | {"questions": to_json(note.questions)} for note in notes],
                )
                search.index_notes(db, episode, notes)

    def of(self, episode: str) -> list[Note]:
        with self._database.read() as db:
            return of(db, episode)

    def get(self, ids: Sequence[str]) -> dict[str, Note]:
        with self._database.read() as db:
            found = _select(db, "notes.id IN (SELECT value FROM json_each(?))", to_json(ids))
        return {note.id: note for note in found}

    def listed(self) -> list[Note]:
        """Oldest first, less what was rolled back."""
        with self._database.read() as db:
            return _select(db, "NOT rolled_back")

    def resolve(self, name: str) -> Note:
        with self._database.read() as db:
            return resolve(db, name)

    def unlinked(self, limit: int) -> list[str]:
        """Notes that have not been compared with the others."""
        with self._database.read() as db:
            query = "SELECT id FROM notes WHERE id NOT IN (SELECT note FROM compared) ORDER BY number LIMIT ?"
            return [name for (name,) in db.execute(query, (limit,))]

    def link(self, compared: Sequence[str], pairs: Sequence[tuple[str, str]], stated: bool = False) -> None:
        """Each pair is a note and one that replaces it: because the user `stated` so, or as the judge found."""
        with self._database.write() as db:
            db.executemany("INSERT OR IGNORE INTO compared SELECT id FROM notes WHERE id = ?", zip(compared))
            if stated:
                # The user's word overrules a link the other way, as when a correction bears an earlier date.
                db.executemany("DELETE FROM replacements WHERE earlier = ?2 AND later = ?1", pairs)
            db.executemany(
                f"""INSERT OR {"REPLACE" if stated else "IGNORE"} INTO replacements
                SELECT old.id, new.id, ?3 FROM notes AS old, notes AS new WHERE old.id = ?1 AND new.id = ?2
                AND NOT EXISTS (SELECT 1 FROM replacements WHERE earlier = ?2 AND later = ?1)""",
                [(*pair, stated) for pair in pairs],
            )

    def corrections(self) -> dict[str, str]:
        """For each note that the user has corrected, the one that they gave instead."""
        query = """SELECT earlier, later FROM replacements JOIN notes ON later = notes.id
            JOIN episodes ON episode = episodes.id WHERE stated AND NOT rolled_back ORDER BY notes.number"""
        with self._database.read() as db:
            return dict(db.execute(query))

    def entries(self, ids: Sequence[str]) -> list[int]:
        """Where the index has these notes."""
        with self._database.read() as db:
            query = "SELECT number FROM json_each(?) JOIN entries ON note = value ORDER BY key"
            return [number for (number,) in db.execute(query, (to_json(ids),))]


def is_note(name: str) -> bool:
    """No episode's id begins so."""
    return name.lower().startswith("n")


def resolve(db: sqlite3.Connection, name: str) -> Note:
    found = _select(db, "instr(notes.id, ?) = 1", name.lower()) if len(name) >= 5 and name.isascii() else []
    if len(found) > 1:
        raise InputError(f"More than one id begins with {name!r}. Give more of it.")
    if not found:
        raise InputError(f"There is no note {name!r}. Give at least 5 characters of an id from `hybridmem notes`.")
    return found[0]


def of(db: sqlite3.Connection, episode: str) -> list[Note]:
    return _select(db, "episode = ?", episode, order="ORDER BY notes.number")


def quoted_with(db: sqlite3.Connection, places: Iterable[Place]) -> dict[str, list[tuple[int, int]]]:
    """By episode, the quotes of the notes that rest on these words."""
    found: dict[str, list[tuple[int, int]]] = {}
    for place in places:
        found.setdefault(place[0], []).extend(db.execute(f"SELECT start, start + length(quote) {_AT}", place))
    return found


def is_replaced(db: sqlite3.Connection, places: Iterable[Place], besides: Iterable[Place]) -> bool:
    """Whether a note on these words has been replaced by one that does not rest on the words `besides`."""
    query = f"SELECT (SELECT json_group_array(later) {_LATER}) {_AT}"
    later = {name for place in places for (names,) in db.execute(query, place) for name in json.loads(names)}
    return bool(later and later - {name for place in besides for (name,) in db.execute(f"SELECT id {_AT}", place)})


def _select(db: sqlite3.Connection, condition: str, *values: str, order: str = _AS_SAID) -> list[Note]:
    rows = db.execute(f"{_NOTES} WHERE {condition} {order}", values)
    return [Note(*row[:5], bool(row[5]), row[6], tuple(json.loads(row[7])), *row[8:]) for row in rows]  # type: ignore[call-arg]
