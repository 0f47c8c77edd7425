"""The embeddings of a memory's notes, kept at hand."""

import re
import threading
from collections.abc import Sequence

import numpy as np

from hybridmem.host.progress import Progress, silent
from hybridmem.recall import kinds, prompt
from hybridmem.recall.models import NoteModels
from hybridmem.records import DOCUMENT, Note
from hybridmem.store import vectors
from hybridmem.store.memory import Memory

_EMBEDDED_AT_ONCE = 256
_BEFORE_CHARACTERS = 160
# A short reply means little without the line before it, and that line may also be about something else.
_OWN_SHARE = 1 / 3


def in_context(note: Note) -> str:
    """Give a note after the words that tell what it is about."""
    before = re.sub("^(User|Assistant|Text): ", "", prompt.before(note))[-_BEFORE_CHARACTERS:]
    title = note.title if note.role == DOCUMENT else ""
    return " ".join(filter(None, [title, note.name, note.corrects, before, note.labelled]))


def embed(notes: Sequence[Note], models: NoteModels) -> tuple[np.ndarray, np.ndarray]:
    """Give each note's own embedding, and its key, which also has its context."""
    texts = list(dict.fromkeys([note.text for note in notes] + [in_context(note) for note in notes]))
    embedded = dict(zip(texts, models.embed(texts), strict=True))
    own = np.array([embedded[note.text] for note in notes])
    whole = np.array([embedded[in_context(note)] for note in notes])
    return own, _OWN_SHARE * own + (1 - _OWN_SHARE) * whole


class Index:
    def __init__(self, memory: Memory, models: NoteModels) -> None:
        self._memory = memory
        self._models = models
        self._lock = threading.Lock()
        self._erasures = 0
        self._last: vectors.Row | None = None
        self._keys: vectors.Keys | None = None

    def complete(self, progress: Progress = silent) -> None:
        """Store the key and the kind of each note that has none."""
        database = self._memory.database
        embedder = self._models.config.embedder
        done = 0
        while True:
            notes = vectors.missing(database, embedder, _EMBEDDED_AT_ONCE)
            if not notes:
                return
            progress("Indexing", done, done + len(notes))
            own, keys = embed(notes, self._models)
            self._memory.notebook.set_kinds(self._kinds(notes, own))
            vectors.put(
                database, embedder, {note.number: vectors.pack(key) for note, key in zip(notes, keys, strict=True)}
            )
            done += len(notes)

    def cosines(self, query: np.ndarray) -> dict[int, float]:
        """Give the closeness of every note by its number, closest first, retired ones too. It reads no stored text."""
        keys = self._loaded(len(query))
        cosines = keys.vectors @ query
        order = np.lexsort((-keys.entries, -cosines))
        return dict(zip(keys.entries[order].tolist(), cosines[order].tolist(), strict=True))

    def _kinds(self, notes: Sequence[Note], own: np.ndarray) -> dict[str, str]:
        """Only the user's own words can instruct, say who they are, or ask to forget."""
        found = {}
        episodes = {}
        for note, kind in zip(notes, self._models.heads.kinds([note.text for note in notes], own), strict=True):
            if kind in (kinds.FACT, kinds.MANY) or note.role != "user" or note.speaker:
                continue
            if note.episode not in episodes:
                episodes[note.episode] = self._memory.archive.episode(note.episode)
            episode = episodes[note.episode]
            if episode and kinds.is_own(episode.turns[note.turn].content, note.start, note.start + len(note.text)):
                found[note.id] = kind
        return found

    def _loaded(self, features: int) -> vectors.Keys:
        """After a write only the new keys are read."""
        database = self._memory.database
        embedder = self._models.config.embedder
        with self._lock:
            erasures = self._memory.moment().erasures
            rows = vectors.rows_from(database, embedder, self._last[0] if self._last else 0)
            # A rebuilt index numbers its rows anew, and nothing of what was forgotten is kept, not even here.
            if self._last and (rows[:1] != [self._last] or erasures != self._erasures):
                self._keys = self._last = None
                rows = vectors.rows_from(database, embedder, 0)
            new = vectors.unpack({number: data for _, number, data in rows[bool(self._last) :]}, features)
            if self._keys is None:
                self._keys = new
            elif len(new.entries):
                self._keys = vectors.Keys(*map(np.concatenate, zip(self._keys, new, strict=True)))
            self._last = rows[-1] if rows else None
            self._erasures = erasures
            return self._keys
