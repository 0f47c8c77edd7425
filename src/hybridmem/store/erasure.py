"""Erases what the plan of a forget lists, with every row that was derived from it."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace

from hybridmem.errors import StaleError
from hybridmem.records import Episode, Note, Turn, new_episode_id
from hybridmem.store import archive, cutting, journal, notebook
from hybridmem.store.database import AMONG, moment, to_json
from hybridmem.store.marks import Marks
from hybridmem.store.memory import Memory
from hybridmem.store.planning import Request, chained_parts, versions_holding, work_out
from hybridmem.store.versions import owe_rebuild


def erase(memory: Memory, request: Request, token: str | None = None) -> tuple[list[str], list[int]]:
    """Erase what the plan lists, in one transaction. Give the ids of what was asked for, and the versions that went.

    If the head was one of those, the memory is left with none. The caller sweeps up the files.
    """
    with memory.database.write() if memory.database.path.exists() else memory.database.read() as db:
        erasure = work_out(db, request)
        if token not in (None, erasure.token):
            raise StaleError("The memory has changed since that plan, so nothing was forgotten. Look at it again.")
        if not erasure.notes:
            return [], []
        Marks(db).keep(erasure.forms)
        chained = chained_parts(db, erasure)
        versions = _erase_derived(db, [*erasure.episodes, *chained])
        _erase_notes(db, erasure.numbers)
        for name in erasure.titles:
            db.execute("UPDATE episodes SET title = '' WHERE id = ?", (name,))
            notebook.index_again(db, [note.number for note in notebook.of(db, name)])
        for name in erasure.episodes:
            _shorten(db, name, erasure.kept(name), erasure.notes[name])
        for name in chained:
            db.execute("UPDATE episodes SET id = ?, chained = 0 WHERE id = ?", (new_episode_id(), name))
        for name, session in erasure.sessions.items():
            if name in erasure.whole:
                journal.remove(db, name)
            elif name in erasure.notes:
                journal.rewrite(db, name, _turns_without(session, erasure.kept(name), erasure.notes[name]))
        db.execute("DELETE FROM holders WHERE number NOT IN (SELECT holder FROM holdings)")
        # The index keeps deleted words until its segments are merged.
        db.execute("INSERT INTO words (words) VALUES ('rebuild')")
        db.execute("UPDATE memory SET erasures = erasures + 1")
    return erasure.named, versions


def _erase_derived(db: sqlite3.Connection, episodes: Sequence[str]) -> list[int]:
    """Erase what sleeps made of these episodes, and give the versions that held it."""
    versions = versions_holding(db, episodes)
    if moment(db).version in versions:
        owe_rebuild(db)
    for table in ("studies", "slots"):
        db.execute(f"DELETE FROM {table} WHERE episode {AMONG}", (to_json(episodes),))
    db.execute(f"DELETE FROM versions WHERE id {AMONG}", (to_json(versions),))
    db.execute(f"DELETE FROM decisions WHERE version {AMONG}", (to_json(versions),))
    db.execute(f"UPDATE memory SET head = NULL WHERE head {AMONG}", (to_json(versions),))
    # What an older format's version held is of no use without it.
    db.execute("""DELETE FROM slots WHERE recipe LIKE 'old %'
        AND NOT EXISTS (SELECT 1 FROM decisions WHERE episode = slots.episode AND recipe = slots.recipe)""")
    if versions:
        # Format 1 read an episode with the adapter of the time.
        db.execute("UPDATE episodes SET surprise = NULL WHERE id NOT IN (SELECT episode FROM studies)")
    return versions


def _erase_notes(db: sqlite3.Connection, numbers: Sequence[int]) -> None:
    """Erase notes, and mend those that followed or corrected them."""
    listed = (to_json(numbers),)
    previous: dict[int | None, int | None] = {}
    for number, before in db.execute(f"SELECT number, previous FROM notes WHERE number {AMONG} ORDER BY 1", listed):
        previous[number] = previous.get(before, before)
    followers = db.execute(f"SELECT number, previous FROM notes WHERE previous {AMONG}", listed).fetchall()
    relinked = [(previous[before], number) for number, before in followers if number not in previous]
    db.executemany("UPDATE notes SET previous = ? WHERE number = ?", relinked)
    corrections = [later for (later,) in db.execute(f"SELECT later FROM corrections WHERE earlier {AMONG}", listed)]
    db.execute(f"DELETE FROM corrections WHERE earlier {AMONG} OR later {AMONG}", listed * 2)
    db.execute(f"DELETE FROM holdings WHERE note {AMONG}", listed)
    db.execute(f"DELETE FROM notes WHERE number {AMONG}", listed)
    notebook.unindex(db, numbers)
    notebook.index_again(db, list({*corrections, *(number for _, number in relinked)}))


def _shorten(db: sqlite3.Connection, name: str, kept: Sequence[Note], lost: Sequence[Note]) -> None:
    """Put what is left of an episode in its place, under a new id. With no notes left, remove it."""
    episode = archive.load(db, name) if kept else None
    query = "DELETE FROM episodes WHERE id = ? RETURNING number, place, rolled_back"
    ((number, place, rolled_back),) = db.execute(query, (name,)).fetchall()
    if episode is None:
        if rolled_back:
            # The edit that came with it was undone, and must stay so.
            db.execute("UPDATE notes SET deleted = NULL WHERE deleted = ?", (number,))
        return
    rest, positions = cutting.without(episode, kept, lost)
    if rest.is_document:
        rest = replace(rest, speakers=tuple(name for name in rest.speakers if name in rest.turns[0].content))
    archive.insert(db, rest, place, number)
    db.execute("UPDATE episodes SET rolled_back = ? WHERE number = ?", (rolled_back, number))
    placed = list(zip(kept, positions, strict=True))
    moved = [(*position, note.number) for note, position in placed if position != (note.turn, note.start)]
    db.executemany("UPDATE notes SET turn = ?, start = ? WHERE number = ?", moved)
    if not cutting.is_clean_cut(episode, lost):
        _cut_again(db, number, rest, {(turn, start + len(note.text)): note for note, (turn, start) in placed})


def _cut_again(db: sqlite3.Connection, number: int, rest: Episode, kept: dict[tuple[int, int], Note]) -> None:
    """Give the rest of an episode the notes that it would have if nothing else had ever been in it.

    `kept` has its stored notes by the turn and position at which they now end. Most stay as they are. But two
    lines may now read as one, and a label or a speaker may have gone with what was cut.
    """
    changed = []
    previous = None
    for note in cutting.cut(rest):
        old = kept.pop((note.turn, note.end), None)
        if old is None:
            previous = notebook.insert(db, number, note, previous, notebook.said(rest, note))
            continue
        previous = old.number
        label = old.name or old.speaker
        relabelled = label != (note.name or note.speaker)
        if note.text != old.text or (relabelled and label not in rest.turns[note.turn].content):
            values = (note.start, note.text, note.name, note.speaker, notebook.key(note), old.number)
            db.execute("UPDATE notes SET (start, text, name, speaker, key) = (?, ?, ?, ?, ?) WHERE number = ?", values)
            changed.append(old.number)
    notebook.index_again(db, changed)
    _erase_notes(db, [note.number for note in kept.values()])


def _turns_without(session: Episode, kept: Sequence[Note], lost: Sequence[Note]) -> list[Turn]:
    """Cut notes out of an open session. A turn keeps its place though all its words are forgotten."""
    rest, _ = cutting.without(session, kept, lost)
    contents = dict(zip(dict.fromkeys(note.turn for note in kept), rest.turns, strict=True))
    return [contents.get(number, Turn(turn.role, "")) for number, turn in enumerate(session.turns)]
