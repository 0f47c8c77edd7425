"""The index of passages and notes, by words. It is derived from the episodes and notes, and can be made again."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from hybridmem.errors import InputError
from hybridmem.records import TELLERS, Episode, Hit, Note, clean_text
from hybridmem.store import passages, pieces, schema, terms
from hybridmem.store.database import Database, to_json

_MOST_TERMS, _SPARE, _BEFORE = 64, 48, 160
_PARTS = (("words", "rowid"), ("vectors", "entry"), ("entries", "number"))

UNDONE = "(SELECT number FROM episodes WHERE rolled_back)"
"""The edits whose deletions do not count."""
USABLE = f"role IN {TELLERS} AND NOT rolled_back AND (deleted IS NULL OR deleted IN {UNDONE})"
"""What an answer may rest on: not the model's own replies, what was rolled back, or what an edit has deleted."""

_MATCHING = """FROM words JOIN entries ON words.rowid = entries.number JOIN episodes ON episode = id
    WHERE words MATCH :terms"""
_HITS = """SELECT id, source, role, iif(speaker = '', '', speaker || ': ') || text, {score},
    coalesce(time, said, created), entries.number, coalesce(time, said) IS NOT NULL, code
    {where} AND note IS NULL ORDER BY 5 DESC, 6 DESC, 7 DESC LIMIT :limit"""
_RANKED = _HITS.format(score="-bm25(words)", where=_MATCHING)
_LITERAL = _HITS.format(score="0.0", where="FROM entries JOIN episodes ON episode = id WHERE instr(lower(text), :text)")


@dataclass(frozen=True)
class Entry:
    """A note or a passage, as the index has it."""

    number: int
    episode: str
    note: str | None
    role: str
    speaker: str
    text: str
    before: str
    """The end of the passage before it, which may be the question that it replies to."""
    date: str
    local: str | None
    """When it was said, in the speaker's own time zone, if its source tells."""
    order: tuple[str, int, int, int, int]
    """Sorts as they were said."""

    @property
    def labelled(self) -> str:
        """A note names its speaker already."""
        return f"{self.speaker}: {self.text}" if self.speaker and self.note is None else self.text


def index(db: sqlite3.Connection, episode: Episode) -> None:
    """Its passages. After an edit has deleted some of its lines, those that have not changed keep their vectors."""
    query = "SELECT turn, start, text, deleted, number FROM entries WHERE episode = ? AND note IS NULL"
    old, before = {row[:4]: row[4] for row in db.execute(query, (episode.id,))}, ""
    for passage, deleted in _passages(db, episode):
        if number := old.pop((passage.turn, passage.start, passage.text, deleted), None):
            db.execute("UPDATE entries SET before = ? WHERE number = ?", (before, number))
        else:
            _add(db, episode, None, passage, before, passage.labelled, deleted)
        if deleted is None:
            before = f"{passage.speaker or passage.role.capitalize()}: {passage.text[-_BEFORE:]}"
    for table, key in _PARTS:
        db.executemany(f"DELETE FROM {table} WHERE {key} = ?", zip(old.values()))
    _flag_notes(db, episode)


def _passages(db: sqlite3.Connection, episode: Episode) -> Iterator[tuple[passages.Passage, int | None]]:
    """A deleted line is a passage by itself, with the edit that deleted it."""
    query = """SELECT start, stop, edit FROM deleted WHERE episode = ?1 AND start < ?2 AND stop > ?3
        AND start >= coalesce((SELECT max(start) FROM deleted WHERE episode = ?1 AND start <= ?3), 0) ORDER BY start"""
    name = episode.id
    for passage in passages.cut(episode):
        first, text = passage.start, passage.text
        rows = db.execute(query, (name, first + len(text), first)).fetchall()
        spans = [(max(start - first, 0), min(stop - first, len(text))) for start, stop, _ in rows]
        if kept := pieces.without(text, spans)[0]:
            yield replace(passage, text=kept), None
        for span, (*_, edit) in zip(spans, rows, strict=True):
            ((start, stop),) = pieces.widened(text, [span])
            yield replace(passage, start=first + start, text=text[start:stop]), edit


def _flag_notes(db: sqlite3.Connection, episode: Episode) -> None:
    db.execute(
        f"""UPDATE entries SET deleted = (SELECT min(edit) FROM notes JOIN deleted USING (episode) WHERE id = note
        AND deleted.start BETWEEN notes.start - {passages.LONGEST} AND notes.start + length(quote) - 1
        AND stop > notes.start)
        WHERE episode = ? AND note IS NOT NULL""",
        (episode.id,),
    )


def index_notes(db: sqlite3.Connection, episode: Episode, notes: Iterable[Note]) -> None:
    for note in notes:
        passage = passages.Passage(note.turn, note.start, episode.turns[note.turn].role, note.speaker, note.text)
        _add(db, episode, note.id, passage, "", " ".join([note.text, *note.questions]))
    _flag_notes(db, episode)


def _add(
    db: sqlite3.Connection,
    episode: Episode,
    note: str | None,
    passage: passages.Passage,
    before: str,
    text: str,
    deleted: int | None = None,
) -> None:
    time, local = episode.times[passage.turn] if episode.times else None, episode.local_time(passage.turn)
    (number,) = db.execute(
        """INSERT INTO entries VALUES (NULL, :episode, :note, :role, :turn, :start, :speaker, :time, :local, :text,
        :before, :deleted) RETURNING number""",
        vars(passage)
        | {"episode": episode.id, "note": note, "time": time or None, "before": before, "deleted": deleted}
        | {"local": local and local.isoformat()},
    ).fetchone()
    db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (number, " ".join(terms.indexed(text))))


def remove(db: sqlite3.Connection, episodes: Sequence[str]) -> None:
    chosen = "SELECT number FROM entries WHERE episode IN (SELECT value FROM json_each(?))"
    for table, key in _PARTS:
        db.execute(f"DELETE FROM {table} WHERE {key} IN ({chosen})", (to_json(episodes),))
    # The index keeps deleted words until it is made again.
    db.execute("INSERT INTO words (words) VALUES ('rebuild')")


def find(database: Database, text: str, limit: int) -> list[Hit]:
    """Passages, best first: those with the text's identifiers, and then by BM25."""
    text = clean_text(text).strip()
    if not text or limit < 1:
        raise InputError("A search needs some text, and a limit of at least 1.")
    values = {"terms": _query(text), "text": text.lower(), "limit": min(limit, 1 << 31) + _SPARE}
    with database.read() as db:
        rows = db.execute(_RANKED, values).fetchall() if values["terms"] else []
        # Symbols, and parts of words.
        rows = rows or db.execute(_LITERAL, values).fetchall()
    hits = [Hit(*row[:7], dated=bool(row[7]), code=bool(row[8])) for row in rows]  # type: ignore[misc]
    return sorted(hits, key=lambda hit: -terms.matches(text, hit.text))[:limit]


def matching(database: Database, text: str, limit: int) -> list[int]:
    """The usable entries that are best by BM25."""
    query = f"SELECT entries.number {_MATCHING} AND {USABLE} ORDER BY bm25(words), 1 DESC LIMIT :limit"
    with database.read() as db:
        rows = db.execute(query, {"terms": wanted, "limit": limit}) if (wanted := _query(text)) else []
        return [number for (number,) in rows]


def among(texts: Sequence[str], text: str, limit: int) -> list[int]:
    """`matching`, for texts that are not stored."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(schema.WORDS)
        rows = enumerate(" ".join(terms.indexed(one)) for one in texts)
        db.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", rows)
        query = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank, rowid LIMIT ?"
        return [at for (at,) in db.execute(query, (wanted, limit))] if (wanted := _query(text)) else []


def entries(database: Database, numbers: Sequence[int], with_text: bool = True) -> list[Entry]:
    """In the order given, less any that have just been forgotten."""
    texts = "text, before" if with_text else "'', ''"
    query = f"""SELECT entries.number, episode, note, role, speaker, {texts}, coalesce(time, said, created), local,
        episodes.number, turn, start FROM json_each(?) JOIN entries ON entries.number = value
        JOIN episodes ON episode = episodes.id ORDER BY key"""
    with database.read() as db:
        rows = db.execute(query, (to_json(numbers),)).fetchall()
    return [Entry(*row[:9], order=(row[7], *row[9:], row[0])) for row in rows]  # type: ignore[misc]


def _query(text: str) -> str:
    # Quoted, a word is never an operator.
    return " OR ".join(f'"{term}"' for term in list(dict.fromkeys(reversed(terms.indexed(text))))[:_MOST_TERMS])
