"""Erases what the plan of a forget lists, with every row that was derived from it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hybridmem.errors import StaleError
from hybridmem.records import Episode, Note, Turn, new_episode_id
from hybridmem.store import cutting
from hybridmem.store.database import AMONG
from hybridmem.store.marks import Marks
from hybridmem.store.memory import Memory
from hybridmem.store.planning import Erasure, Request
from hybridmem.store.studies import Slot


class Shortened(NamedTuple):
    """An episode that has lost some of its notes."""

    old_id: str
    rest: Episode
    slots: list[tuple[str, Slot]]
    """Those that it had, each with its recipe. They are erased, but some may hold nothing of what was."""


def erase(memory: Memory, request: Request, token: str | None = None) -> tuple[list[str], list[int], list[Shortened]]:
    """Erase what the plan lists, in one transaction. Give the ids of what was asked for, and the versions that went.

    If the head was one of those, the memory is left with none. The caller sweeps up the files.
    """
    db = memory.database
    with db.write() if db.path.exists() else db.read():
        erasure = Erasure(memory, request)
        if token not in (None, erasure.token):
            raise StaleError("The memory has changed since that plan, so nothing was forgotten. Look at it again.")
        if not erasure.lost:
            return [], [], []
        Marks(db).keep(erasure.forms)
        slots = {name: memory.studies.of(name) for name in erasure.episodes if name not in erasure.whole}
        versions = memory.versions.erase([*erasure.episodes, *erasure.chained])
        memory.notebook.erase(erasure.numbers)
        for name in erasure.titles:
            db.change("UPDATE episodes SET title = '' WHERE id = ?", name)
            memory.notebook.index_again([note.number for note in erasure.notes[name]])
        for name in erasure.chained:
            db.change("UPDATE episodes SET id = ?, chained = 0 WHERE id = ?", new_episode_id(), name)

        shortened = []
        for name, lost in erasure.lost.items():
            kept = erasure.kept(name)
            if name in erasure.sessions and name in erasure.whole:
                memory.journal.remove(name)
            elif name in erasure.sessions:
                memory.journal.write_turns(name, 0, _turns_without(erasure.sessions[name], kept, lost))
            elif kept:
                shortened.append(Shortened(name, _shorten(memory, name, kept, lost), slots[name]))
        emptied = [name for name in erasure.episodes if not erasure.kept(name)]
        # An edit that came with one of them, and was undone, must stay so.
        undone = f"SELECT number FROM episodes WHERE rolled_back AND id {AMONG}"
        db.change(f"UPDATE notes SET deleted = NULL WHERE deleted IN ({undone})", emptied)
        db.change(f"DELETE FROM episodes WHERE id {AMONG}", emptied)
        db.change("DELETE FROM holders WHERE number NOT IN (SELECT holder FROM holdings)")
        # The index keeps deleted words until its segments are merged.
        db.change("INSERT INTO words (words) VALUES ('rebuild')")
        db.change("UPDATE memory SET erasures = erasures + 1")
    return erasure.named, versions, shortened


def _shorten(memory: Memory, name: str, kept: Sequence[Note], lost: Sequence[Note]) -> Episode:
    """Put what is left of an episode in its place, with the notes that it would have had by itself."""
    episode = memory.archive.episode(name)
    assert episode
    rest, remnants = cutting.without(episode, kept, lost)
    if rest.is_document:
        rest = replace(rest, speakers=tuple(name for name in rest.speakers if name in rest.turns[0].content))
    number = memory.archive.shorten(name, rest)
    all_disturbed = episode.code or cutting.speakers_of(episode) != cutting.speakers_of(rest)
    for turn, remnant in enumerate(remnants):
        start, end = (0, len(remnant.text)) if all_disturbed else remnant.disturbed
        by_end: dict[int, Note] = {}
        for notes, shift in remnant.runs:
            by_end |= {note.end + shift: note for note in notes if start <= note.start + shift < end}
            if notes and (shift or notes[0].turn != turn):
                statement = f"UPDATE notes SET turn = ?, start = start + ? WHERE number {AMONG}"
                memory.database.change(statement, turn, shift, [note.number for note in notes])
        if by_end:
            _cut_again(memory, number, rest, cutting.cut_span(rest, turn, start, end), by_end)
    return rest


def _cut_again(memory: Memory, number: int, rest: Episode, notes: Iterable[Note], by_end: dict[int, Note]) -> None:
    """Make the stored notes near a cut, which are listed by where they now end, into `notes`.

    Most stay as they are. But two lines may now read as one, and a label or a speaker may have gone with the cut.
    """
    previous = memory.database.value("SELECT previous FROM notes WHERE number = ?", by_end[min(by_end)].number)
    for note in notes:
        old = by_end.pop(note.end, None)
        previous = old.number if old else memory.notebook.insert(number, note, previous, rest.said(note.turn))
        if old and _has_changed(old, note, rest.turns[note.turn].content):
            memory.notebook.rewrite(old.number, note)
    memory.notebook.erase([note.number for note in by_end.values()])


def _has_changed(old: Note, new: Note, text: str) -> bool:
    """A note keeps its label or speaker for as long as that still stands in the text."""
    label = old.name or old.speaker
    return new.text != old.text or (label != (new.name or new.speaker) and label not in text)


def _turns_without(session: Episode, kept: Sequence[Note], lost: Sequence[Note]) -> list[Turn]:
    """Cut notes out of an open session. A turn keeps its place though all its words are forgotten."""
    rest, _ = cutting.without(session, kept, lost)
    contents = dict(zip(dict.fromkeys(note.turn for note in kept), rest.turns, strict=True))
    return [contents.get(number, Turn(turn.role, "")) for number, turn in enumerate(session.turns)]
