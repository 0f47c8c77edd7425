"""Finds notes by their words. The index is derived from the notes, and can be made again."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import date

from hybridmem.errors import InputError
from hybridmem.records import TELLERS, Hit, clean_text
from hybridmem.store import notebook, schema, terms
from hybridmem.store.database import Database

_MOST_TERMS = 64
_SPARE_HITS = 48
_RANKED = """SELECT number, -bm25(words) FROM words JOIN {} ON words.rowid = number
    WHERE words MATCH ? AND {} ORDER BY 2 DESC, date DESC, 1 DESC LIMIT ?"""
_SHOWN = "episode NOT IN undone"
_LITERAL = f"SELECT number, 0.0 FROM notes WHERE instr(lower(text), ?) AND {_SHOWN} ORDER BY date DESC LIMIT ?"


def find(db: Database, text: str, limit: int) -> list[Hit]:
    """Search all that was said and not rolled back. Notes with the text's identifiers come first, and then by BM25."""
    text = clean_text(text).strip()
    if not text or limit < 1:
        raise InputError("A search needs some text, and a limit of at least 1.")
    most = min(limit, 1 << 31) + _SPARE_HITS
    with db.read():
        ranked = db.rows(_RANKED.format("notes", _SHOWN), _query(text), most)
        # Symbols, and parts of words, are found only letter by letter.
        scores = dict(ranked or db.rows(_LITERAL, text.lower(), most))
        notes = notebook.Notebook(db).numbered(list(scores))
    hits = [Hit(**vars(note), score=scores[note.number]) for note in notes]
    return sorted(hits, key=lambda hit: -terms.matches(text, hit.text))[:limit]


def matching(db: Database, text: str, limit: int) -> list[int]:
    """Give the numbers of the usable notes that are best by BM25."""
    return db.column(_RANKED.format("usable", f"role IN {TELLERS}"), _query(text), limit)


def said_within(db: Database, periods: Sequence[tuple[date, date]]) -> set[int]:
    """Give the numbers of the notes that were said in one of these periods, each a first day and the day after."""
    query = """SELECT number FROM notes, json_each(?)
        WHERE date >= json_extract(value, '$[0]') AND date < json_extract(value, '$[1]')"""
    return set(db.column(query, [[first.isoformat(), after.isoformat()] for first, after in periods]))


def among(texts: Sequence[str], text: str, limit: int) -> list[int]:
    """Do what `matching` does for texts that are not stored, and give their indices."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(schema.WORDS)
        rows = enumerate(" ".join(terms.indexed(candidate)) for candidate in texts)
        db.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", rows)
        query = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank, rowid LIMIT ?"
        return [index for (index,) in db.execute(query, (_query(text), limit))]


def is_whole(db: Database) -> bool:
    """Check the index against the notes."""
    with db.write() as connection:
        try:
            db.change("INSERT INTO words (words) VALUES ('integrity-check')")
            unindexed = db.rows("SELECT number FROM notes EXCEPT SELECT rowid FROM words")
            return not unindexed and not db.rows("PRAGMA foreign_key_check(vectors)")
        except sqlite3.DatabaseError:
            return False
        finally:
            connection.rollback()


def rebuild(db: Database) -> None:
    """Make the index again. The vectors are left for the embedder to fill."""
    with db.write():
        for statement in ("DROP TABLE IF EXISTS words", "DROP TABLE IF EXISTS vectors", schema.WORDS, schema.VECTORS):
            db.change(statement)
        notebook.Notebook(db).index_again(db.column("SELECT number FROM notes"))
        # The vectors will have new numbers, which whoever holds the old ones must notice.
        db.change("UPDATE memory SET erasures = erasures + 1")


def _query(text: str) -> str:
    # Quoted, a word is never an operator.
    last_terms = list(dict.fromkeys(reversed(terms.indexed(text))))[:_MOST_TERMS]
    return '"' + '" OR "'.join(last_terms) + '"'
