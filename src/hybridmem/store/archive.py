"""Each episode word for word. Its notes are cut in the transaction that stores it."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import Episode, EpisodeSummary, Note, Skipped, Turn, new_episode_id
from hybridmem.store import cutting, marks, notebook, novelty, secrets, sources
from hybridmem.store.database import LINEAGE, Database, moment, now, to_json
from hybridmem.store.novelty import Novelty, Origin

Notify = Callable[[str], object]
"""Is told of each key that was masked, and of what was left out as forgotten."""

_SUMMARIES = f"""{LINEAGE}
    SELECT id, source, tokens, surprise,
        coalesce((SELECT CASE action WHEN 'drop' THEN 'dropped' ELSE 'consolidated' END FROM decisions
            WHERE episode = episodes.id AND +version IN lineage), 'pending'),
        rolled_back, coalesce(said, created), created
    FROM episodes"""
_CONTENT = "SELECT id, digest, source, title, turns, said, speakers, code, times, offsets, created FROM episodes"
_LINES_NAMED = 10


def _ignore(notice: str) -> None:
    pass


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, episode: Episode, origin: Origin, place: str | None = None, notify: Notify = _ignore
    ) -> Episode | Skipped:
        """Store what is new in the episode, and give that. `place` is the file that it was read from."""
        with self._database.write() as db:
            return add(db, episode, origin, place, notify)

    def add_blocks(self, blocks: Sequence[Episode]) -> bool:
        """Store folded blocks whole, and tell whether a key was masked. Each keeps its first id through a forget."""
        masked = list(map(_masked, blocks))
        with self._database.write() as db:
            for block in masked:
                _insert_whole(db, block, sources.BLOCK + block.id)
        return masked != list(blocks)

    def give_up_other_keys(self) -> bool:
        """Go on without the keys that some marks were made with, and tell whether there were any."""
        with self._database.write() as db:
            others = marks.Marks(db).other_keys() if marks.exist(db) else []
            db.executemany("DELETE FROM forgotten WHERE mark = ?", zip(others))
        return bool(others)

    def block(self, name: str) -> Episode | None:
        with self._database.read() as db:
            row = db.execute("SELECT id FROM episodes WHERE place = ?", (sources.BLOCK + name,)).fetchone()
            return load(db, row[0]) if row else None

    def remember(self, episode: Episode, replaces: str | None) -> None:
        """Store a fact exactly as it was typed. `replaces` is the id of a note that it corrects."""
        with self._database.write() as db:
            corrected = None if replaces is None else notebook.resolve(db, replaces)
            numbers = _insert_whole(db, episode, None)
            sources.hold(db, new_episode_id(), numbers)
            if corrected:
                notebook.correct(db, corrected.number, numbers)

    def locate(self, paths: Sequence[str]) -> None:
        """Give the files under these full paths that older formats stored their true places."""
        with self._database.write() as db:
            for path in paths:
                for old, place in sources.locate(db, path).items():
                    sources.move(db, old, place)

    def summaries(self) -> list[EpisodeSummary]:
        with self._database.read() as db:
            return summaries(db)

    def summary(self, episode: str) -> EpisodeSummary | None:
        with self._database.read() as db:
            row = db.execute(f"{_SUMMARIES} WHERE id = :id", {"version": moment(db).version, "id": episode}).fetchone()
        return row and _summary(row)

    def episode(self, episode: str) -> Episode | None:
        with self._database.read() as db:
            return load(db, episode)


def load(db: sqlite3.Connection, name: str) -> Episode | None:
    row = db.execute(f"{_CONTENT} WHERE id = ?", (name,)).fetchone()
    episode = decode(row) if row else None
    if row and episode is None:
        raise HybridmemError(f"Episode {name} in the memory's database is damaged. Restore or forget it.")
    return episode


def summaries(db: sqlite3.Connection) -> list[EpisodeSummary]:
    return list(map(_summary, db.execute(f"{_SUMMARIES} ORDER BY number", {"version": moment(db).version})))


def _summary(row: tuple) -> EpisodeSummary:
    name, source, tokens, surprise, status, rolled_back, date, created = row
    return EpisodeSummary(name, source, tokens, surprise, status, bool(rolled_back), date, created)


def contents(db: sqlite3.Connection) -> Iterator[tuple]:
    """Give every episode's row, for `decode`. It begins with the id."""
    return db.execute(f"{_CONTENT} ORDER BY number")


def decode(row: tuple) -> Episode | None:
    """Give a row's episode, or None if it no longer matches its digest."""
    name, digest, source, title, turns, said, speakers, code, times, offsets, created = row
    try:
        episode = Episode(
            source,
            tuple(Turn(**turn) for turn in json.loads(turns)),
            said,
            tuple(json.loads(speakers)),
            code=bool(code),
            times=tuple(json.loads(times)),
            stored=created,
            offsets=tuple(json.loads(offsets)),
            title=title,
            id=name,
        )
        return episode if episode.digest == digest else None
    except (ValueError, TypeError, IndexError):
        return None


def resolve(db: sqlite3.Connection, name: str) -> str:
    """Find the episode or open session whose id begins with `name`, or the block that had that id."""
    query = """SELECT id FROM episodes WHERE instr(id, ?1) = 1 OR place = ?2
        UNION SELECT id FROM sessions WHERE instr(id, ?1) = 1 LIMIT 2"""
    rows = []
    if len(name) >= 4 and name.isascii():
        rows = db.execute(query, (name.lower(), sources.BLOCK + name.lower())).fetchall()
    if len(rows) > 1:
        raise InputError(f"More than one id begins with {name!r}. Give more of it.")
    if not rows:
        raise InputError(f"There is no episode {name!r}. Give at least 4 characters of an id from `hybridmem log`.")
    return rows[0][0]


def add(
    db: sqlite3.Connection, sent: Episode, origin: Origin, place: str | None = None, notify: Notify = _ignore
) -> Episode | Skipped:
    """Mask the episode's keys, compare it with the archive, and store what is new."""
    episode = replace(_masked(sent), stored=_next_time(db))
    notes = cutting.cut(episode)
    compared = novelty.compare(db, episode, notes, origin, place)
    if compared.moved_from and place:
        sources.move(db, compared.moved_from, place)
    _apply_marks(db, episode, notes, origin, compared, notify)

    from_file = origin in ("file", "again")
    numbers = dict(compared.known)
    stored = None
    edit = 0
    if compared.new:
        stored, new_notes = _new_part(db, episode, notes, compared.new)
        edit = insert(db, stored, (place or sources.LABEL + episode.source) if from_file else None)
        placed = dict(zip(compared.new, new_notes, strict=True))
        previous = None
        for index in sorted([*placed, *compared.known]):
            if index in placed:
                time = "" if origin == "live" else notebook.said(episode, notes[index])
                numbers[index] = notebook.insert(db, edit, placed[index], previous, time)
            previous = numbers[index]
        if episode.turns != sent.turns and any(secrets.MASK in note.text for note in new_notes):
            notify(f"{episode.source}: {secrets.NOTICE}")

    if from_file and (place or episode.is_document):
        deleted = _replace_holdings(db, episode, compared.holder, [numbers[index] for index in sorted(numbers)], edit)
        if deleted and not stored:
            return Skipped(episode.source, "nothing in it is new, and what was deleted from it is no longer current")
    elif stored:
        sources.hold(db, compared.holder, [numbers[index] for index in compared.new])
    return stored or _why_skipped(db, episode, compared)


def _masked(episode: Episode) -> Episode:
    turns = tuple(Turn(turn.role, secrets.mask(turn.content)) for turn in episode.turns)
    return replace(episode, turns=turns, title=secrets.mask(episode.title))


def _apply_marks(
    db: sqlite3.Connection, episode: Episode, notes: Sequence[Note], origin: Origin, compared: Novelty, notify: Notify
) -> None:
    """Report what is left out as forgotten, or take it back. Without the key, any new line may be a forgotten one."""
    if origin == "live" or not marks.exist(db):
        return
    kept = marks.Marks(db)
    if origin == "again":
        kept.lift([form for forms in compared.forgotten.values() for form in forms])
        compared.forgotten = {}
    elif compared.new and kept.other_keys():
        raise HybridmemError(
            f"Nothing was stored from {episode.source}, since it may hold what this memory has forgotten, and "
            f"{marks.key_file()} is not the key that can tell. Copy the key from where it was forgotten. If that is "
            "lost, learn any file with --relearn, after which what was forgotten with it can be learned again."
        )
    if compared.forgotten:
        notify(_left_out(episode, [notes[index] for index in sorted(compared.forgotten)]))


def _left_out(episode: Episode, notes: Sequence[Note]) -> str:
    """Say where the forgotten sentences stand, without repeating them."""
    positions = []
    for note in notes[:_LINES_NAMED]:
        line = episode.turns[note.turn].content.count("\n", 0, note.start)
        positions.append(1 + (line if episode.is_document else note.turn))
    listed = ", ".join(map(str, dict.fromkeys(positions))) + (" and more" if len(notes) > _LINES_NAMED else "")
    count = "1 sentence was" if len(notes) == 1 else f"{len(notes):,} sentences were"
    unit = "line" if episode.is_document else "message"
    return f"{episode.source}: {count} left out as forgotten, at {unit} {listed}."


def _why_skipped(db: sqlite3.Connection, episode: Episode, compared: Novelty) -> Skipped:
    if compared.forgotten:
        return Skipped(episode.source, "it was forgotten; --relearn takes it back")
    if not compared.known:
        return Skipped(episode.source, "it is empty")
    query = "SELECT source, rolled_back FROM notes JOIN episodes ON episode = episodes.number WHERE notes.number = ?"
    source, rolled_back = db.execute(query, (max(compared.known.values()),)).fetchone()
    remedy = ", and rolled back; `hybridmem restore` takes it back" if rolled_back else ""
    return Skipped(episode.source, f"already learned, from {source}{remedy}")


def _new_part(
    db: sqlite3.Connection, episode: Episode, notes: Sequence[Note], new: Sequence[int]
) -> tuple[Episode, list[Note]]:
    if len(new) < len(notes):
        # A few lines of a transcript no longer show who takes turns in it.
        speakers = tuple(dict.fromkeys([*episode.speakers, *sorted(cutting.speakers_of(episode))]))
        kept = [notes[index] for index in new]
        lost = [notes[index] for index in sorted(set(range(len(notes))) - set(new))]
        rest, positions = cutting.without(replace(episode, speakers=speakers), kept, lost)
        return rest, [
            replace(note, turn=turn, start=start) for note, (turn, start) in zip(kept, positions, strict=True)
        ]
    if db.execute("SELECT 1 FROM episodes WHERE id = ?", (episode.id,)).fetchone():
        episode = replace(episode, id=new_episode_id())
    return episode, list(notes)


def _replace_holdings(db: sqlite3.Connection, episode: Episode, holder: str, notes: Sequence[int], edit: int) -> int:
    """Record what a file has now, and retire what an edit has deleted from a document. Count those notes."""
    kept = set(notes)
    dropped = [held.note for held in sources.held(db, holder) if held.note not in kept]
    if episode.is_document and episode.speakers:
        # What people said stays said, when an export no longer reaches back to it.
        sources.hold(db, holder, [*dropped, *notes], replace=True)
        return 0
    sources.hold(db, holder, notes, replace=True)
    return sources.retire(db, dropped, edit) if episode.is_document and dropped else 0


def _next_time(db: sqlite3.Connection) -> str:
    # Undated episodes are ordered by this, which a clock that was set back must not upset.
    (latest,) = db.execute("SELECT created FROM episodes ORDER BY number DESC LIMIT 1").fetchone() or ("",)
    return max(now(), latest)


def _insert_whole(db: sqlite3.Connection, episode: Episode, place: str | None) -> list[int]:
    episode = replace(episode, stored=_next_time(db))
    return insert_notes(db, insert(db, episode, place), episode)


def insert_notes(db: sqlite3.Connection, number: int, episode: Episode, timed: bool = True) -> list[int]:
    """Cut the episode with this number into notes, store them all, and give their numbers."""
    numbers: list[int] = []
    for note in cutting.cut(episode):
        time = notebook.said(episode, note) if timed else ""
        numbers.append(notebook.insert(db, number, note, numbers[-1] if numbers else None, time))
    return numbers


def insert(db: sqlite3.Connection, episode: Episode, place: str | None, number: int | None = None) -> int:
    """Store an episode's row, and give its number."""
    values = (number, episode.id, episode.digest, episode.source, place, episode.title, episode.date, episode.stored)
    lists = map(to_json, (episode.speakers, episode.times, episode.offsets, episode.turns))
    return db.execute(
        """INSERT INTO episodes (number, id, digest, source, place, title, said, created, code, speakers, times,
        offsets, turns) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number""",
        (*values, episode.code, *lists),
    ).fetchall()[0][0]
