"""Decides what is new in a conversation or a document that may have been trimmed, grown, edited or sent before."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from pathlib import PurePath
from typing import Literal

from hybridmem.records import TELLERS, Episode
from hybridmem.store import cutting, marks, notebook, old_marks, sources
from hybridmem.store.database import Database
from hybridmem.store.marks import Form, Marks
from hybridmem.store.sources import Held

Origin = Literal["file", "again", "live", "resent", "continued"]
"""Where an episode comes from, which decides how much of it is new.

A `file` is compared with what is stored, and loses what was forgotten, unless it is learned `again`. All of a `live`
session is new, but for what it shares with a fork. A `resent` history ends with a new message, and a `continued` one
with a new reply to a message that was sent before.
"""
Matches = dict[int, int]
"""The number of the stored note that each of some sent notes is, by its index."""

# An undated text of so few notes that comes again from a new file is said again: a value may have changed back.
_RETELLING = 4


class Comparison:
    """How the notes of an episode stand to the archive. `place` is its file, or a live session's family of forks."""

    def __init__(self, db: Database, episode: Episode, origin: Origin, place: str | None) -> None:
        self.db = db
        self.episode = episode
        self.origin = origin
        self.place = place
        self.notes = notes = cutting.cut(episode)
        self.keys = list(map(notebook.key, notes))
        self.times = ["" if origin == "live" else episode.said(note.turn) for note in notes]
        told = [note.turn for note in notes if note.role in TELLERS]
        self.live = told[-1] if origin == "resent" and told else None
        """The turn that is being said now, in a resent history."""
        self.marks = None if origin == "live" else marks.of(db)
        self.forgotten = self._find_forgotten(self.marks) if self.marks else {}
        self.wanted = [index for index in range(len(notes)) if origin == "again" or index not in self.forgotten]
        self.told = [index for index in self.wanted if not told or notes[index].role in TELLERS]

        holder = place
        self.moved_from = None
        if origin == "live":
            known = self._known_to_forks()
        elif origin in ("resent", "continued"):
            known = self._known_in_history()
            holder = sources.holder_of(db, known[max(known)]) if known else None
        else:
            self.moved_from = self._moved_from()
            known, version = self._known_in_file(self.moved_from or place)
            holder = place or (None if episode.is_document else version)
        self.holder = holder or secrets.token_hex(16)
        unknown = [index for index in self.wanted if index not in known]
        self.new = unknown if episode.is_document else self._whole_messages(known)
        self.known = {index: known[index] for index in known.keys() - set(self.new)}
        self.forgotten = {index: forms for index, forms in self.forgotten.items() if index not in self.known}

    def _find_forgotten(self, kept: Marks) -> dict[int, list[Form]]:
        hits = marks.find(self.notes, kept.has, self.origin in ("resent", "continued"), self.live)
        if kept.has(old_marks.PRESENT):
            for index, forms in old_marks.find(kept, self.episode, self.notes).items():
                if self.notes[index].turn != self.live:
                    hits.setdefault(index, []).extend(forms)
        return hits

    def _known_to_forks(self) -> Matches:
        """Match the opening that a live session shares with a fork, or all of an immediate repeat."""
        query = """SELECT number, key FROM notes WHERE episode =
            (SELECT iif(rolled_back, NULL, number) FROM episodes ORDER BY number DESC LIMIT 1) ORDER BY turn, start"""
        newest = self.db.rows(query)
        if [key for _, key in newest] == self.keys:
            return {index: number for index, (number, _) in enumerate(newest)}
        matches = self._match(sources.held(self.db, self.place) if self.place else [])
        first_new = next((index for index in self.told if index not in matches), len(self.notes))
        return {index: number for index, number in matches.items() if index < first_new}

    def _known_in_history(self) -> Matches:
        """Match a resent history wherever it is stored, since a client may put one together from several chats."""
        # The rest of a message that has lost a sentence to a forget is no new message either.
        repeated = self._is_retry() or any(self.notes[index].turn == self.live for index in self.forgotten)
        known: Matches = {}
        last = None
        for index, note in enumerate(self.notes):
            if self.live is not None and note.turn >= self.live and not repeated:
                break
            # A short reply such as "Noted." is found all over the archive, so it counts only after its own message.
            number = self._find(index, last, note.role in TELLERS or last is None or marks.is_distinctive(note))
            if number:
                known[index] = last = number
        answered = "SELECT 1 FROM notes WHERE previous = ?"
        if repeated and self.told and self.db.rows(answered, known.get(self.told[-1])):
            self.wanted = [index for index in self.wanted if index <= self.told[-1]]
        return known

    def _find(self, index: int, previous: int | None, anywhere: bool) -> int | None:
        """Find a sent note among those that follow `previous`, or else its latest telling `anywhere`."""
        key = self.keys[index]
        number = self.db.value("SELECT max(number) FROM notes WHERE previous = ? AND +key = ?", previous, key)
        if number is None and anywhere:
            number = self.db.value("SELECT max(number) FROM notes WHERE key = ?", key)
        return number

    def _is_retry(self) -> bool:
        """Tell whether the live message, and the one before it, are the very last that the user was heard to say."""
        live = [index for index in self.told if self.notes[index].turn == self.live]
        number = self.db.value("SELECT number FROM notes WHERE role = 'user' ORDER BY number DESC LIMIT 1")
        if not live or self.db.value(f"SELECT episode IN {notebook.UNDONE} FROM notes WHERE number = ?", number):
            return False
        for index in reversed(self.told[-len(live) - 1 :]):
            if self.db.value("SELECT key FROM notes WHERE number = ?", number) != self.keys[index]:
                return False
            number = notebook.Notebook(self.db).told_before(number)
        return True

    def _moved_from(self) -> str | None:
        """Find the file that this one was before it was moved or renamed. One that kept its name may be edited too."""
        if not self.place or not PurePath(self.place).is_absolute() or sources.held(self.db, self.place):
            return None
        for holder in filter(sources.has_left, self._likeliest()):
            held = sources.held(self.db, holder)
            shared = len(self._match(held))
            same_name = PurePath(holder).name == PurePath(self.place).name
            renamed = shared == len(held) and 2 * shared >= len(self.wanted)
            if renamed or (same_name and 2 * shared >= min(len(held), len(self.wanted))):
                return holder
        return None

    def _known_in_file(self, place: str | None) -> tuple[Matches, str | None]:
        """Match a file against its last reading, or against another text of which it is a version. Name that holder."""
        known = self._match(sources.held(self.db, place) if place else [])
        version = place
        for holder in self._likeliest() if len(known) < len(self.wanted) else ():
            held = sources.held(self.db, holder)
            matches = self._match(held)
            if len(matches) > len(known) and self._is_version(matches, held):
                known = matches
                version = holder
        if (self.origin == "again" or (place and version != place)) and self._is_retelling(known):
            return {}, None
        if self.episode.times and not self.episode.is_document:
            known = self._said_at_the_same_time() | known
        return known, version

    def _likeliest(self) -> list[str]:
        return sources.likeliest(self.db, [self.keys[index] for index in self.told], self.times)

    def _match(self, held: Sequence[Held]) -> Matches:
        """Pair the sent notes with held ones that have the same words. At another time they are another telling."""
        unpaired = defaultdict(list)
        for candidate in reversed(held):
            unpaired[candidate.key].append(candidate)
        matches = {}
        for index, (key, time) in enumerate(zip(self.keys, self.times, strict=True)):
            candidates = unpaired[key]
            for position in reversed(range(len(candidates))):
                if not time or candidates[position].said in ("", time):
                    matches[index] = candidates.pop(position).note
                    break
        return matches

    def _is_version(self, matches: Matches, held: Sequence[Held]) -> bool:
        """Tell a grown, trimmed or edited text from one that only opens alike, or that shares a template."""
        shared = [index for index in self.told if index in matches]
        distinctive = [index for index in shared if marks.is_distinctive(self.notes[index])]
        has_all_sent = shared == self.told
        has_all_held = len(matches) == len(held)
        if not shared or (has_all_sent and (has_all_held or distinctive)):
            return bool(shared)
        if not self.episode.is_document:
            most = len({self.notes[index].turn for index in distinctive}) > 1 and 2 * len(shared) > len(self.told)
            return most or (has_all_held and shared[0] == self.told[0])
        opens = shared == self.told[: len(shared)]
        closes = shared == self.told[-len(shared) :]
        overlaps = opens and len(distinctive) > 1 and matches[shared[-1]] == held[-1].note
        return overlaps or (has_all_held and bool(distinctive) and (opens or closes))

    def _is_retelling(self, known: Matches) -> bool:
        if self.episode.date or not 0 < len(self.told) <= _RETELLING or not known.keys() >= set(self.told):
            return False
        query = f"SELECT 1 FROM notes WHERE number > ? AND role IN {TELLERS} LIMIT 1"
        return bool(self.db.rows(query, max(known.values())))

    def _said_at_the_same_time(self) -> Matches:
        query = "SELECT number FROM notes WHERE key = ? AND said = ? AND said != ''"
        matches = {}
        for index in self.wanted:
            for number in self.db.column(query, self.keys[index], self.times[index]):
                matches[index] = number
        return matches

    def _whole_messages(self, known: Collection[int]) -> list[int]:
        """List the notes of each message that has something new, and of the replies that go with it.

        A short message such as "yes" is new after a new one. The reply to a forgotten message is forgotten too.
        """
        wanted = set(self.wanted)
        new: list[int] = []
        after_new = False
        after_forgotten = False
        for _, group in groupby(range(len(self.notes)), lambda index: self.notes[index].turn):
            indices = list(group)
            message = [index for index in indices if index in wanted]
            is_new = any(index not in known for index in message)
            if self.notes[indices[0]].role in TELLERS:
                short = not any(marks.is_distinctive(self.notes[index]) for index in message)
                is_new = after_new = is_new or (after_new and short)
                after_forgotten = not message
            elif after_forgotten:
                self.forgotten |= {index: [] for index in message}
                continue
            else:
                is_new = is_new or after_new
            if is_new:
                new += message
        return new
