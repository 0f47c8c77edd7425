"""The embeddings of the notes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hybridmem.records import TELLERS, Note
from hybridmem.store import notebook
from hybridmem.store.database import Database

Row = tuple[int, int, bytes]
"""Its own number, its note's number and its packed vectors."""


class Keys(NamedTuple):
    entries: np.ndarray
    """The number of the note that each vector belongs to."""
    vectors: np.ndarray


def rows_from(db: Database, embedder: str, number: int) -> list[Row]:
    """Give the row with this number and each later one, usable or not."""
    query = "SELECT number, note, data FROM vectors WHERE number >= ? AND +embedder = ? ORDER BY number"
    return db.rows(query, number, embedder)


def usable(db: Database, numbers: Sequence[int]) -> set[int]:
    """Keep the numbers of the notes that an answer may rest on."""
    query = f"SELECT number FROM json_each(?) CROSS JOIN usable ON number = value WHERE role IN {TELLERS}"
    return set(db.column(query, numbers))


def missing(db: Database, embedder: str, limit: int) -> list[Note]:
    """List the newest notes that have no vectors. Replies get none."""
    query = f"""SELECT number FROM notes WHERE role IN {TELLERS}
        AND NOT EXISTS (SELECT 1 FROM vectors WHERE note = notes.number AND embedder = ?) ORDER BY 1 DESC LIMIT ?"""
    with db.read():
        return notebook.Notebook(db).numbered(db.column(query, embedder, limit))


def put(db: Database, embedder: str, packed: Mapping[int, bytes]) -> None:
    """Store vectors by their notes' numbers. A note that was forgotten meanwhile gets none."""
    statement = "INSERT OR REPLACE INTO vectors SELECT NULL, number, ?, ? FROM notes WHERE number = ?"
    db.change_each(statement, [(embedder, data, number) for number, data in packed.items()])


def pack(vectors: np.ndarray) -> bytes:
    return vectors.astype("<f2").tobytes()


def unpack(packed: Mapping[int, bytes], features: int) -> Keys:
    vectors = np.frombuffer(b"".join(packed.values()), "<f2").reshape(-1, features).astype(np.float32)
    counts = [len(data) // (2 * features) for data in packed.values()]
    return Keys(np.repeat(np.array(list(packed), np.int64), counts), vectors)
