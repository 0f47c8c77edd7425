"""Decides what is new in a conversation or a document that may have been trimmed, grown, edited or sent before."""

import secrets
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from pathlib import PurePath
from typing import Literal

from hybridmem.records import TELLERS, Episode
from hybridmem.store import cutting, marks, notebook, old_marks, sources
from hybridmem.store.database import Database
from hybridmem.store.marks import Marks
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
        told = [index for index, note in enumerate(notes) if note.role in TELLERS]
        self.told = told or list(range(len(notes)))
        self.live = notes[told[-1]].turn if origin == "resent" and told else None
        """The turn that is being said now, in a resent history."""
        self.marks = None if origin == "live" else marks.of(db)
        self.forgotten = self._find_forgotten(self.marks) if self.marks else set()
        self.wanted = [index for index in range(len(notes)) if index not in self.forgotten]
        self.told = [index for index in self.told if index not in self.forgotten]

        holder = place
        if origin == "live":
            known = self._known_to_forks()
        else:
            known, holder = self._known_in_file() if origin in ("file", "again") else self._known_in_history()
        self.holder = holder or secrets.token_hex(16)
        unknown = [index for index in self.wanted if index not in known]
        self.new = unknown if episode.is_document else self._whole_messages(known)
        self.known = {index: known[index] for index in known.keys() - set(self.new)}
        self.left_out = [notes[index] for index in sorted(self.forgotten) if index not in self.known]

    def _find_forgotten(self, kept: Marks) -> set[int]:
        """Give the indices of the notes that were forgotten. If they are learned again, lift their marks instead."""
        hits = marks.find(self.notes, kept.has, self.origin in ("resent", "continued"), self.live)
        if kept.has(old_marks.PRESENT):
            hits += [hit for hit in old_marks.find(kept, self.episode, self.notes) if hit[0].turn != self.live]
        for place in self._vanished if self.episode.is_document else ():
            forms = [(note, marks.in_file(note, place)) for note in self.notes]
            hits += [(note, form) for note, form in forms if kept.has(form)]
        if self.origin == "again":
            kept.lift(form for _, form in hits)
            return set()
        forgotten = {note for note, _ in hits}
        return {index for index, note in enumerate(self.notes) if note in forgotten}

    def _known_to_forks(self) -> Matches:
        """Match the opening that a live session shares with a fork, or all of an immediate repeat."""
        query = """SELECT number, key FROM notes WHERE episode =
            (SELECT iif(rolled_back, NULL, number) FROM episodes ORDER BY number DESC LIMIT 1) ORDER BY turn, start"""
        newest = dict(self.db.rows(query))
        if list(newest.values()) == self.keys:
            return dict(enumerate(newest))
        matches = self._match(sources.held(self.db, self.place))
        first_new = next((index for index in self.told if index not in matches), len(self.notes))
        return {index: number for index, number in matches.items() if index < first_new}

    def _known_in_history(self) -> tuple[Matches, str | None]:
        """Match a resent history wherever it is stored, since a client may put one together from several chats."""
        db = self.db
        # The rest of a message that has lost a sentence to a forget is no new message either.
        repeated = self._is_retry() or any(self.notes[index].turn == self.live for index in self.forgotten)
        known: Matches = {}
        last = None
        for index, (note, key) in enumerate(zip(self.notes, self.keys, strict=True)):
            if self.live is not None and note.turn >= self.live and not repeated:
                break
            number = db.value("SELECT max(number) FROM notes WHERE previous = ? AND +key = ?", last, key)
            # A short reply such as "Noted." is found all over the archive, so it counts only after its own message.
            if number is None and (note.role in TELLERS or last is None or marks.is_distinctive(note)):
                number = db.value("SELECT max(number) FROM notes WHERE key = ?", key)
            if number:
                known[index] = last = number
        if repeated and self.told and db.rows("SELECT 1 FROM notes WHERE previous = ?", known.get(self.told[-1])):
            # The message has its reply already.
            self.wanted = [index for index in self.wanted if index <= self.told[-1]]
        return known, db.value("SELECT holder FROM holdings WHERE note = ? ORDER BY number", last)

    def _is_retry(self) -> bool:
        """Tell whether the live message, and the one before it, are the very last that the user was heard to say."""
        live = [index for index in self.told if self.notes[index].turn == self.live]
        query = "SELECT iif(episode IN undone, NULL, number) FROM notes WHERE role = 'user' ORDER BY number DESC"
        number = self.db.value(f"{query} LIMIT 1")
        for index in reversed(self.told[-len(live) - 1 :]):
            if self.db.value("SELECT key FROM notes WHERE number = ?", number) != self.keys[index]:
                return False
            number = notebook.Notebook(self.db).told_before(number)
        return bool(live)

    def _known_in_file(self) -> tuple[Matches, str | None]:
        """Match a file against its last reading, or against another text of which it is a version."""
        place = self.place
        former = next(filter(self._was_this_file, self._vanished), None)
        if former and place:
            sources.move(self.db, former, place)
        known = self._match(sources.held(self.db, place))
        version = place
        for holder in self._likeliest if len(known) < len(self.wanted) else ():
            held = sources.held(self.db, holder)
            matches = self._match(held)
            if len(matches) > len(known) and self._is_version(matches, held):
                known = matches
                version = holder
        if (self.origin == "again" or (place and version != place)) and self._is_retelling(known):
            return {}, place
        if self.episode.is_document:
            return known, place
        query = "SELECT max(number) FROM notes WHERE key = ? AND said = ? AND said != ''"
        for index in self.wanted if self.episode.times else ():
            number = known.get(index) or self.db.value(query, self.keys[index], self.times[index])
            if number:
                known[index] = number
        return known, place or version

    @cached_property
    def _likeliest(self) -> list[str]:
        return sources.likeliest(self.db, [self.keys[index] for index in self.told], self.times)

    @cached_property
    def _vanished(self) -> list[str]:
        """List the files that this one may have been, if it is new: those that share notes with it, and are gone."""
        is_new = self.place and PurePath(self.place).is_absolute() and not sources.held(self.db, self.place)
        return list(filter(sources.has_left, self._likeliest)) if is_new else []

    def _was_this_file(self, place: str) -> bool:
        """Tell a file that was moved or renamed. One that kept its name may have been edited too."""
        held = sources.held(self.db, place)
        shared = len(self._match(held))
        if PurePath(place).name == PurePath(self.place or "").name:
            return 2 * shared >= min(len(held), len(self.wanted))
        return shared == len(held) and 2 * shared >= len(self.wanted)

    def _match(self, held: Sequence[Held]) -> Matches:
        """Pair the sent notes with held ones that have the same words. At another time they are another telling."""
        unpaired: dict[int, deque[Held]] = defaultdict(deque)
        for candidate in held:
            unpaired[candidate.key].append(candidate)
        matches = {}
        for index, (key, time) in enumerate(zip(self.keys, self.times, strict=True)):
            match = next((other for other in unpaired[key] if not time or other.said in ("", time)), None)
            if match:
                unpaired[key].remove(match)
                matches[index] = match.note
        return matches

    def _is_version(self, matches: Matches, held: Sequence[Held]) -> bool:
        """Tell a grown, trimmed or edited text from one that only opens alike, or that shares a template."""
        shared = [index for index in self.told if index in matches]
        distinctive = [index for index in shared if marks.is_distinctive(self.notes[index])]
        has_all_held = len(matches) == len(held)
        if not shared or (shared == self.told and (has_all_held or distinctive)):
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

    def _whole_messages(self, known: Matches) -> list[int]:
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
                is_short = not any(marks.is_distinctive(self.notes[index]) for index in message)
                after_new = is_new or (after_new and is_short)
                after_forgotten = not message
            if after_forgotten:
                self.forgotten.update(message)
            elif is_new or after_new:
                new += message
        return new
