"""Ranked search of the archive. The index is derived from the episodes, and can be made again."""

import math
import re
import sqlite3
from dataclasses import replace
from itertools import starmap

from hybridmem.english import sentences, words
from hybridmem.errors import InputError
from hybridmem.records import TELLERS, Episode, Hit, clean_text
from hybridmem.store.database import Database

_MOST_TERMS = 64
# In a small archive, counts say little.
_SMOOTHING = 4
_HITS = """
    SELECT id, source, role, text, {score}, coalesce(said, created), passages.rowid, said IS NOT NULL, code
    FROM passages JOIN episodes ON episode = id
    WHERE {condition} AND (NOT :evidence OR (role IN {tellers} AND NOT rolled_back))
    ORDER BY 5 DESC, 6 DESC, 7 DESC LIMIT :limit"""
_RANKED = _HITS.format(score="-bm25(passages)", condition="passages MATCH :terms", tellers=TELLERS)
_LITERAL = _HITS.format(score="0.0", condition="instr(lower(text), lower(:text))", tellers=TELLERS)


def index(db: sqlite3.Connection, episode: Episode) -> None:
    rows = ((text, episode.id, turn.role) for turn in episode.turns for text in sentences.passages(turn.content))
    db.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)


def find(database: Database, text: str, limit: int, evidence: bool = False) -> list[Hit]:
    """Best first, by BM25. `evidence` leaves out the model's own replies, and what was rolled back."""
    text = clean_text(text).strip()
    if not text or limit < 1:
        raise InputError("A search needs some text, and a limit of at least 1.")
    terms = list(dict.fromkeys(words.content(text) or re.findall(r"\w+", text)))[:_MOST_TERMS]
    # Quoted, a word is never an operator.
    query = " OR ".join(f'"{term}"' for term in terms)
    values = {"terms": query, "text": text, "limit": min(limit, 1 << 31), "evidence": evidence}
    with database.read() as db:
        rows = db.execute(_RANKED, values).fetchall() if terms else []
        # Symbols, parts of words, and scripts that are written without spaces.
        rows = rows or ([] if evidence else db.execute(_LITERAL, values).fetchall())
    return [replace(hit, dated=bool(hit.dated), code=bool(hit.code)) for hit in starmap(Hit, rows)]


def rarity(database: Database, word: str) -> float:
    """Its inverse document frequency. A word that the archive lacks counts as one that it has once."""
    with database.read() as db:
        (total,) = db.execute("SELECT coalesce(max(rowid), 1) FROM passages").fetchone()
        (count,) = db.execute("SELECT count(*) FROM passages WHERE passages MATCH ?", (f'"{word}"',)).fetchone()
    return math.log(_SMOOTHING + total / max(count, 1))
