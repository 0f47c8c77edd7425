"""Where a search gets its notes: the archive, the archive with a live conversation, or the weights."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice, takewhile

import numpy as np

from hybridmem.recall import index, kinds, prompt
from hybridmem.recall.index import Index
from hybridmem.recall.models import NoteModels
from hybridmem.recall.reciting import BEFORE
from hybridmem.recall.scope import Period
from hybridmem.records import TELLERS, Episode, Note, Turn, timestamp
from hybridmem.store import cutting, search, vectors
from hybridmem.store.memory import Memory
from hybridmem.store.studies import Slot

# Far more are fetched than are reranked, since many may say the same.
_FETCHED = 200
_MATCHED = 48
_LINES_BEFORE = 4
_LINES_AFTER = 16
_CHAT_LINES = 48
_PROFILE = 24
_REPLY_LINES = 3
# The notes of a live conversation come after all that are stored, and have no ids.
_FIRST_LIVE = 1 << 48


class Archive:
    """The current notes, as they are stored."""

    is_stored = True

    def __init__(self, memory: Memory, keys: Index) -> None:
        self._memory = memory
        self._index = keys

    def cosines(self, query: np.ndarray) -> dict[int, float]:
        """Give each note's closeness by its number, closest first."""
        return self._index.cosines(query)

    def nearest(self, cosines: Mapping[int, float], periods: Sequence[Period]) -> list[Note]:
        """Give the closest notes, and the closest of those that were said in one of the periods."""
        numbers = self._usable(cosines)
        if periods:
            dated = search.said_within(self._memory.database, periods)
            numbers += self._usable(number for number in cosines if number in dated)
        return self._memory.notebook.numbered(list(dict.fromkeys(numbers)), with_text=self.is_stored)

    def matching(self, text: str) -> list[Note]:
        return self._memory.notebook.numbered(search.matching(self._memory.database, text, _MATCHED))

    def with_words(self, notes: Sequence[Note]) -> list[Note]:
        """Fill in what `nearest` left out."""
        return list(notes)

    def neighbours(self, note: Note) -> list[tuple[Note, int]]:
        """Give the notes round this one, each with how many notes away it stands. Replies are left out."""
        lines = self._memory.notebook.around(note, _LINES_BEFORE, _LINES_AFTER)
        around = [other for other in lines if other.role in TELLERS]
        before = [other for other in reversed(around) if other.number < note.number]
        after = [other for other in around if other.number > note.number]
        return [(other, distance) for side in (before, after) for distance, other in enumerate(side, 1)]

    def chat(self, note: Note) -> list[Note]:
        """Give what the user said in this note's conversation, as far as it is near the note."""
        lines = self._memory.notebook.around(note, _CHAT_LINES, _CHAT_LINES)
        numbers = [other.number for other in lines if other.role == "user" and other.episode == note.episode]
        return self.with_words(self._memory.notebook.numbered(numbers, with_text=self.is_stored))

    def with_reply(self, note: Note) -> Note:
        """Widen the line before a note to more of the reply, since "I'll do that" may lean on any of it."""
        if not (self.is_stored and note.id and note.before.startswith(prompt.ASSISTANT)):
            return note
        earlier = reversed(self._memory.notebook.around(note, _REPLY_LINES, 0)[:-1])
        reply = [other.text for other in takewhile(lambda other: other.role == "assistant", earlier)]
        return replace(note, before=prompt.ASSISTANT + " ".join(reversed(reply)))

    def profile(self) -> list[Note]:
        """Give the latest notes that say who the user is, or what they always want."""
        return self._memory.notebook.of_kinds([kinds.PROFILE, kinds.INSTRUCTION])[:_PROFILE]

    def _usable(self, numbers: Iterable[int]) -> list[int]:
        """Nearly all are current, so the database is asked about a few at a time."""
        found: list[int] = []
        numbers = iter(numbers)
        while len(found) < _FETCHED:
            batch = list(islice(numbers, _FETCHED))
            if not batch:
                break
            usable = vectors.usable(self._memory.database, batch)
            found += [number for number in batch if number in usable]
        return found


class WithConversation(Archive):
    """The archive, and what the user has said in a conversation that is not stored yet."""

    def __init__(
        self, memory: Memory, keys: Index, models: NoteModels, turns: Sequence[Turn], embedded: dict[int, np.ndarray]
    ) -> None:
        """`embedded` is the conversation's own, so each sentence is embedded once, and goes with it."""
        super().__init__(memory, keys)
        episode = Episode("", tuple(turns), timestamp(datetime.now(UTC)))
        self._live: list[Note] = []
        before = ""
        for note in cutting.cut(episode) if turns else ():
            if note.role == "user":
                self._live.append(replace(note, episode="", before=before, number=_FIRST_LIVE + len(self._live)))
            before = f"{note.role.capitalize()}: {note.text}" if note.role in ("user", "assistant") else ""
        names = [hash(index.in_context(note)) for note in self._live]
        missing = {name: note for name, note in zip(names, self._live, strict=True) if name not in embedded}
        _, new = index.embed(list(missing.values()), models)
        embedded.update(zip(missing, new.astype(np.float16), strict=True))
        self._keys = [embedded[name] for name in names]

    def cosines(self, query: np.ndarray) -> dict[int, float]:
        live = {note.number: float(key @ query) for note, key in zip(self._live, self._keys, strict=True)}
        return super().cosines(query) | live

    def nearest(self, cosines: Mapping[int, float], periods: Sequence[Period]) -> list[Note]:
        notes = [*super().nearest(cosines, periods), *self._live]
        return sorted(notes, key=lambda note: cosines[note.number], reverse=True)

    def matching(self, text: str) -> list[Note]:
        live = search.among([note.text for note in self._live], text, _MATCHED)
        stored = super().matching(text)
        ranked = [*enumerate(self._live[at] for at in live), *enumerate(stored)]
        return [note for _, note in sorted(ranked, key=lambda pair: pair[0])]

    def neighbours(self, note: Note) -> list[tuple[Note, int]]:
        if note.id:
            return super().neighbours(note)
        return [(other, 1) for other in self._live if abs(other.number - note.number) == 1]


class Weights(Archive):
    """The notes that adapters recite. The database gives their keys, places and dates, and none of their words."""

    is_stored = False

    def __init__(
        self, memory: Memory, keys: Index, held: Mapping[int, Slot], recite: Callable[[Sequence[Slot]], list[str]]
    ) -> None:
        super().__init__(memory, keys)
        self._held = held
        self._recite = recite

    def cosines(self, query: np.ndarray) -> dict[int, float]:
        return {number: cosine for number, cosine in super().cosines(query).items() if number in self._held}

    def matching(self, text: str) -> list[Note]:
        return []

    def with_words(self, notes: Sequence[Note]) -> list[Note]:
        notebook = self._memory.notebook
        numbers = [note.number for note in notes if note.number in self._held]
        # The sentence before a note has a slot of its own, and so has a note that it corrects.
        pairs = notebook.corrections()
        ids = {name: note.number for name, note in notebook.get([*pairs, *pairs.values()]).items()}
        corrected = {ids[new]: ids[old] for old, new in pairs.items()}
        wanted = [number - 1 for number in numbers] + [corrected.get(number, 0) for number in numbers]
        helpers = [number for number in wanted if number in self._held]
        recited = self._recited(list(dict.fromkeys(numbers + helpers)))
        filled = []
        for note in (recited[number] for number in numbers if number in recited):
            previous = recited.get(note.number - 1)
            if previous and previous.episode == note.episode and previous.current:
                note = replace(note, before=f"{prompt.speaker(previous)}: {previous.text}")
            old = recited.get(corrected.get(note.number, 0))
            filled.append(replace(note, corrects=old.text) if old else note)
        return filled

    def _recited(self, numbers: Sequence[int]) -> dict[int, Note]:
        places = self._memory.notebook.numbered(numbers, with_text=False)
        recited = {}
        for place, words in zip(places, self._recite([self._held[place.number] for place in places]), strict=True):
            # A recital has no space at its start.
            before, marker, text = f" {words}".partition(BEFORE)
            text = text if marker else words
            if text:
                recited[place.number] = replace(place, text=text, quote=text, before=before.strip() if marker else "")
        return recited

    def neighbours(self, note: Note) -> list[tuple[Note, int]]:
        # Each one costs a recital.
        distances = {other.number: distance for other, distance in super().neighbours(note) if distance <= 2}
        places = self._memory.notebook.numbered(list(distances), with_text=False)
        return [(other, distances[other.number]) for other in self.with_words(places)]

    def profile(self) -> list[Note]:
        return self.with_words(super().profile())
