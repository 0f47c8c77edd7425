"""The embeddings of the index. A passage has one, and a note has one for itself and one for each of its questions."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hybridmem.store.database import Database, moment, to_json
from hybridmem.store.search import USABLE

Row = tuple[int, int, bytes]
"""Its number, its entry and its packed vectors."""


class Keys(NamedTuple):
    entries: np.ndarray
    """The entry that each vector belongs to."""
    vectors: np.ndarray


def stamp(database: Database) -> tuple[object, ...]:
    """Changes whenever the usable entries or their vectors do."""
    with database.read() as db:
        latest = db.execute("SELECT (SELECT max(number) FROM entries), (SELECT max(number) FROM vectors)").fetchone()
        # A sleep and its rollback leave the head as it was, and the sleep's episodes unusable.
        undone = db.execute("SELECT number FROM episodes WHERE rolled_back").fetchall()
        return (*latest, moment(db), *undone)


def rows_from(database: Database, embedder: str, number: int) -> list[Row]:
    """That row and each later one, usable or not."""
    query = "SELECT number, entry, data FROM vectors WHERE number >= ? AND +embedder = ? ORDER BY number"
    with database.read() as db:
        return db.execute(query, (number, embedder)).fetchall()


def usable(database: Database, entries: Sequence[int]) -> set[int]:
    query = f"""SELECT entries.number FROM json_each(?) CROSS JOIN entries ON entries.number = value
        JOIN episodes ON episode = episodes.id WHERE {USABLE}"""
    with database.read() as db:
        return {number for (number,) in db.execute(query, (to_json(entries),))}


def missing(database: Database, embedder: str, limit: int) -> dict[int, list[str]]:
    """The texts to embed for the newest usable entries that have no vectors."""
    query = f"""SELECT entries.number, iif(note IS NULL AND entries.speaker != '', entries.speaker || ': ', '')
        || entries.text, coalesce(questions, '[]')
        FROM entries JOIN episodes ON entries.episode = episodes.id LEFT JOIN notes ON note = notes.id
        WHERE {USABLE} AND entries.number NOT IN (SELECT entry FROM vectors WHERE embedder = ?)
        ORDER BY 1 DESC LIMIT ?"""
    with database.read() as db:
        return {number: [text, *json.loads(asked)] for number, text, asked in db.execute(query, (embedder, limit))}


def put(database: Database, embedder: str, found: Mapping[int, bytes]) -> None:
    """An entry that was forgotten meanwhile gets none."""
    with database.write() as db:
        db.executemany(
            "INSERT OR REPLACE INTO vectors SELECT NULL, number, ?, ? FROM entries WHERE number = ?",
            [(embedder, data, number) for number, data in found.items()],
        )


def pack(vectors: np.ndarray) -> bytes:
    return vectors.astype("<f2").tobytes()


def unpack(found: Mapping[int, bytes], features: int) -> Keys:
    vectors = np.frombuffer(b"".join(found.values()), "<f2").reshape(-1, features).astype(np.float32)
    counts = [len(data) // (2 * features) for data in found.values()]
    return Keys(np.repeat(np.array(list(found), np.int64), counts), vectors)
