"""A memory's vectors, kept at hand. After a write only the new ones are read."""

import threading

import numpy as np

from hybridmem.store import vectors
from hybridmem.store.database import Database, moment

# A block with fewer rows takes in the next one, so that a write copies little and a search meets few blocks.
_BLOCK = 2048


class StoredKeys:
    def __init__(self, database: Database, embedder: str) -> None:
        self._database, self._embedder, self._lock = database, embedder, threading.Lock()
        self._blocks: list[vectors.Keys] = []
        self._last: vectors.Row | None = None
        self._erasures = 0

    def blocks(self, features: int) -> list[vectors.Keys]:
        """They include the entries that have been rolled back or edited away."""
        with self._lock:
            with self._database.read() as db:
                erasures = moment(db).erasures
            rows = vectors.rows_from(self._database, self._embedder, self._last[0] if self._last else 0)
            # A rebuilt index numbers its rows anew, and nothing of what was forgotten is kept, not even here.
            if self._last and (rows[:1] != [self._last] or erasures != self._erasures):
                self._blocks, self._last, rows = [], None, vectors.rows_from(self._database, self._embedder, 0)
            self._erasures = erasures
            if rows := rows[bool(self._last) :]:
                new = vectors.unpack({entry: data for _, entry, data in rows}, features)
                if self._blocks and len(self._blocks[-1].entries) < _BLOCK:
                    new = vectors.Keys(*map(np.concatenate, zip(self._blocks.pop(), new, strict=True)))
                self._blocks.append(new)
                self._last = rows[-1]
            return list(self._blocks)
