"""Each episode word for word. Its notes are cut in the transaction that stores it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import Episode, EpisodeSummary, Note, Skipped, Turn, new_episode_id
from hybridmem.store import cutting, marks, secrets, sources
from hybridmem.store.database import AS_BOOL, LINEAGE, Database, now
from hybridmem.store.notebook import Notebook
from hybridmem.store.novelty import Comparison, Origin

Notify = Callable[[str], object]
"""Is told of each key that was masked, and of what was left out as forgotten."""

_SUMMARIES = f"""{LINEAGE}
    SELECT id, source, tokens, surprise,
        coalesce((SELECT CASE action WHEN 'drop' THEN 'dropped' ELSE 'consolidated' END FROM decisions
            WHERE episode = episodes.id AND +version IN lineage), 'pending'),
        rolled_back {AS_BOOL}, coalesce(said, created), created
    FROM episodes"""
_CONTENT = "SELECT id, digest, source, title, turns, said, speakers, code, times, offsets, created FROM episodes"
_LINES_NAMED = 10


class Archive:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._notebook = Notebook(db)

    def summaries(self) -> list[EpisodeSummary]:
        with self._db.read():
            rows = self._db.rows(f"{_SUMMARIES} ORDER BY number", self._db.moment().version)
        return [EpisodeSummary(*row) for row in rows]

    def summary(self, name: str) -> EpisodeSummary | None:
        with self._db.read():
            row = self._db.row(f"{_SUMMARIES} WHERE id = ?", self._db.moment().version, name)
        return row and EpisodeSummary(*row)

    def episode(self, name: str) -> Episode | None:
        row = self._db.row(f"{_CONTENT} WHERE id = ?", name)
        episode = row and _decode(row)
        if row and not episode:
            raise HybridmemError(f"Episode {name} in the memory's database is damaged. Restore or forget it.")
        return episode

    def block(self, name: str) -> Episode | None:
        with self._db.read():
            return self.episode(self._db.value("SELECT id FROM episodes WHERE place = ?", sources.BLOCK + name))

    def contents(self) -> Iterator[tuple[str, Episode | str]]:
        """Give each episode with its id. One that is damaged comes as the text that is stored for it."""
        for row in self._db.rows(f"{_CONTENT} ORDER BY number"):
            yield row[0], _decode(row) or " ".join(map(str, row[3:]))

    def resolve(self, name: str) -> str:
        """Find the episode or open session whose id begins with `name`, or the block that had that id."""
        query = """SELECT id FROM episodes WHERE instr(id, ?1) = 1 OR place = ?2
            UNION SELECT id FROM sessions WHERE instr(id, ?1) = 1 LIMIT 2"""
        names = []
        if len(name) >= 4 and name.isascii():
            names = self._db.column(query, name.lower(), sources.BLOCK + name.lower())
        if len(names) > 1:
            raise InputError(f"More than one id begins with {name!r}. Give more of it.")
        if not names:
            raise InputError(f"There is no episode {name!r}. Give at least 4 characters of an id from `hybridmem log`.")
        return names[0]

    def remember(self, episode: Episode, replaces: str | None) -> None:
        """Store a fact exactly as it was typed. `replaces` is the id of a note that it corrects."""
        with self._db.write():
            corrected = None if replaces is None else self._notebook.resolve(replaces)
            episode = self._timed(episode)
            numbers = self.insert_notes(self._insert(episode, None), episode)
            sources.hold(self._db, new_episode_id(), numbers)
            if corrected:
                self._notebook.correct(corrected.number, numbers)

    def add_blocks(self, blocks: Sequence[Episode]) -> bool:
        """Store folded blocks whole, and tell whether a key was masked. Each keeps its first id through a forget."""
        masked = list(map(_masked, blocks))
        with self._db.write():
            for block in map(self._timed, masked):
                self.insert_notes(self._insert(block, sources.BLOCK + block.id), block)
        return masked != list(blocks)

    def add(
        self, sent: Episode, origin: Origin, place: str | None = None, notify: Notify = lambda notice: None
    ) -> Episode | Skipped:
        """Mask an episode's keys, store what is new in it, and give that. `place` is the file that it was read from."""
        db = self._db
        with db.write():
            episode = self._timed(_masked(sent))
            compared = Comparison(db, episode, origin, place)
            if compared.moved_from and place:
                sources.move(db, compared.moved_from, place)
            self._apply_marks(compared, notify)

            from_file = origin in ("file", "again")
            stored = None
            number = 0
            if compared.new:
                stored, notes = self._new_part(compared)
                number = self._insert(stored, (place or sources.LABEL + episode.source) if from_file else None)
                self._insert_new_notes(number, notes, compared)
                if episode.turns != sent.turns and any(secrets.MASK in note.text for note in notes):
                    notify(f"{episode.source}: {secrets.NOTICE}")

            if from_file and (place or episode.is_document):
                if self._replace_holdings(compared, number) and not stored:
                    reason = "nothing in it is new, and what was deleted from it is no longer current"
                    return Skipped(episode.source, reason)
            elif stored:
                sources.hold(db, compared.holder, [compared.known[index] for index in compared.new])
            return stored or Skipped(episode.source, self._why_skipped(compared))

    def insert_notes(self, number: int, episode: Episode, timed: bool = True) -> list[int]:
        """Cut the episode with this number into notes, store them all, and give their numbers."""
        numbers = []
        previous = None
        for note in cutting.cut(episode):
            previous = self._notebook.insert(number, note, previous, episode.said(note.turn) if timed else "")
            numbers.append(previous)
        return numbers

    def shorten(self, name: str, rest: Episode) -> int:
        """Put what a forget leaves of an episode in its place, and give its number."""
        columns = _columns(rest) | {"tokens": None, "surprise": None, "chained": False}
        statement = f"UPDATE episodes SET {' = ?, '.join(columns)} = ? WHERE id = ? RETURNING number"
        return self._db.value(statement, *columns.values(), name)

    def _insert(self, episode: Episode, place: str | None) -> int:
        return self._db.insert("episodes", place=place, **_columns(episode))

    def _timed(self, episode: Episode) -> Episode:
        # Undated episodes are ordered by this, which a clock that was set back must not upset.
        latest = self._db.value("SELECT created FROM episodes ORDER BY number DESC LIMIT 1")
        return replace(episode, stored=max(now(), latest or ""))

    def _apply_marks(self, compared: Comparison, notify: Notify) -> None:
        """Report what is left out as forgotten, or take it back. Without the key, any new line may be forgotten."""
        if not compared.marks:
            return
        if compared.origin == "again":
            compared.marks.lift([form for forms in compared.forgotten.values() for form in forms])
            compared.forgotten = {}
        elif compared.new and compared.marks.other_keys():
            raise HybridmemError(
                f"Nothing was stored from {compared.episode.source}, since it may hold what this memory has forgotten, "
                f"and {marks.key_file()} is not the key that can tell. Copy the key from where it was forgotten. If "
                "that is lost, learn any file with --relearn, after which what it guarded can be learned again."
            )
        forgotten = [compared.notes[index] for index in sorted(compared.forgotten)]
        if forgotten:
            notify(_left_out(compared.episode, forgotten))
        if forgotten and compared.episode.is_document:
            # The file may have been renamed, and what stands before a short line may change next.
            compared.marks.keep(map(marks.in_file, forgotten))

    def _new_part(self, compared: Comparison) -> tuple[Episode, list[Note]]:
        """Give the part of an episode that is new, and its notes as they stand in that."""
        episode = compared.episode
        notes = compared.notes
        if len(compared.new) == len(notes):
            is_taken = self._db.value("SELECT 1 FROM episodes WHERE id = ?", episode.id)
            return replace(episode, id=new_episode_id()) if is_taken else episode, notes
        # A few lines of a transcript no longer show who takes turns in it.
        speakers = tuple(dict.fromkeys([*episode.speakers, *sorted(cutting.speakers_of(episode))]))
        new = [notes[index] for index in compared.new]
        others = [notes[index] for index in sorted(set(range(len(notes))) - set(compared.new))]
        rest, remnants = cutting.without(replace(episode, speakers=speakers), new, others)
        moved = []
        for turn, remnant in enumerate(remnants):
            for run, shift in remnant.runs:
                moved += [replace(note, turn=turn, start=note.start + shift) for note in run]
        return rest, moved

    def _insert_new_notes(self, number: int, notes: Sequence[Note], compared: Comparison) -> None:
        """Store the new notes, each after the one that it followed as it was sent, and add them to the known ones."""
        new = dict(zip(compared.new, notes, strict=True))
        previous = None
        for index in sorted([*new, *compared.known]):
            if index in new:
                compared.known[index] = self._notebook.insert(number, new[index], previous, compared.times[index])
            previous = compared.known[index]

    def _replace_holdings(self, compared: Comparison, edit: int) -> int:
        """Record what a file has now, and retire what an edit has deleted from a document. Count those notes."""
        notes = [number for _, number in sorted(compared.known.items())]
        kept = set(notes)
        dropped = [held.note for held in sources.held(self._db, compared.holder) if held.note not in kept]
        if compared.episode.is_document and compared.episode.speakers:
            # What people said stays said, when an export no longer reaches back to it.
            sources.hold(self._db, compared.holder, [*dropped, *notes], replace=True)
            return 0
        sources.hold(self._db, compared.holder, notes, replace=True)
        return sources.retire(self._db, dropped, edit) if compared.episode.is_document else 0

    def _why_skipped(self, compared: Comparison) -> str:
        if compared.forgotten:
            return "it was forgotten; --relearn takes it back"
        if not compared.known:
            return "it is empty"
        (latest,) = self._notebook.numbered([max(compared.known.values())])
        remedy = ", and rolled back; `hybridmem restore` takes it back" if latest.rolled_back else ""
        return f"already learned, from {latest.source}{remedy}"


def _columns(episode: Episode) -> dict[str, object]:
    fields = ("id", "digest", "source", "title", "code", "speakers", "times", "offsets", "turns")
    return {field: getattr(episode, field) for field in fields} | {"said": episode.date, "created": episode.stored}


def _decode(row: tuple) -> Episode | None:
    """Give a row's episode, or None if it no longer matches its digest."""
    name, digest, source, title, turns, said, speakers, code, times, offsets, created = row
    try:
        speakers, times, offsets = (tuple(json.loads(text)) for text in (speakers, times, offsets))
        turns = tuple(Turn(**turn) for turn in json.loads(turns))
        episode = Episode(source, turns, said, speakers, bool(code), times, created, offsets, title, name)
        return episode if episode.digest == digest else None
    except (ValueError, TypeError, IndexError):
        return None


def _masked(episode: Episode) -> Episode:
    turns = tuple(Turn(turn.role, secrets.mask(turn.content)) for turn in episode.turns)
    return replace(episode, turns=turns, title=secrets.mask(episode.title))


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
