"""Each episode word for word. Its notes are cut in the transaction that stores it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import Episode, EpisodeSummary, Note, Skipped, Turn, new_episode_id
from hybridmem.store import cutting, marks, secrets, sources
from hybridmem.store.database import AS_BOOL, HEAD_LINEAGE, Database, now
from hybridmem.store.notebook import Notebook
from hybridmem.store.novelty import Comparison, Origin

Notify = Callable[[str], object]
"""Is told of each key that was masked, and of what was left out as forgotten."""

_SUMMARIES = f"""{HEAD_LINEAGE}
    SELECT id, source, tokens, surprise,
        coalesce((SELECT CASE action WHEN 'drop' THEN 'dropped' ELSE 'consolidated' END FROM decisions
            WHERE episode = episodes.id AND +version IN lineage), 'pending'),
        rolled_back {AS_BOOL}, coalesce(said, created), created
    FROM episodes"""
CONTENT = "SELECT id, digest, source, title, turns, said, speakers, code, times, offsets, created FROM episodes"
_LINES_NAMED = 10


class Archive:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._notebook = Notebook(db)

    def summaries(self) -> list[EpisodeSummary]:
        return [EpisodeSummary(*row) for row in self._db.rows(f"{_SUMMARIES} ORDER BY number")]

    def summary(self, name: str) -> EpisodeSummary | None:
        row = self._db.row(f"{_SUMMARIES} WHERE id = ?", name)
        return row and EpisodeSummary(*row)

    def episode(self, name: str) -> Episode | None:
        row = self._db.row(f"{CONTENT} WHERE id = ?", name)
        episode = row and decode(row)
        if row and not episode:
            raise HybridmemError(f"Episode {name} in the memory's database is damaged. Restore or forget it.")
        return episode

    def block(self, name: str) -> Episode | None:
        with self._db.read():
            return self.episode(self._db.value("SELECT id FROM episodes WHERE place = ?", sources.BLOCK + name))

    def contents(self) -> Iterator[tuple[str, Episode | str]]:
        """Give each episode with its id. One that is damaged comes as the text that is stored for it."""
        for row in self._db.rows(f"{CONTENT} ORDER BY number"):
            yield row[0], decode(row) or " ".join(map(str, row[3:]))

    def resolve(self, name: str) -> str:
        """Find the episode or open session whose id begins with `name`, or the block that had that id."""
        query = """SELECT id FROM episodes WHERE instr(id, ?1) = 1 OR place = ?2 || ?1
            UNION SELECT id FROM sessions WHERE instr(id, ?1) = 1 LIMIT 2"""
        names = self._db.column(query, name.lower(), sources.BLOCK) if len(name) >= 4 and name.isascii() else []
        if len(names) > 1:
            raise InputError(f"More than one id begins with {name!r}. Give more of it.")
        if not names:
            raise InputError(f"There is no episode {name!r}. Give at least 4 characters of an id from `hybridmem log`.")
        return names[0]

    def remember(self, episode: Episode, replaces: str | None) -> None:
        """Store a fact exactly as it was typed. `replaces` is the id of a note that it corrects."""
        with self._db.write():
            corrected = None if replaces is None else self._notebook.resolve(replaces)
            numbers = self._store_whole(episode, None)
            sources.hold(self._db, new_episode_id(), numbers)
            if corrected:
                self._notebook.correct(corrected.number, numbers)

    def add_blocks(self, blocks: Sequence[Episode]) -> bool:
        """Store folded blocks whole, and tell whether a key was masked. Each keeps its first id through a forget."""
        masked = list(map(_masked, blocks))
        with self._db.write():
            for block in masked:
                self._store_whole(block, sources.BLOCK + block.id)
        return masked != list(blocks)

    def add(
        self, sent: Episode, origin: Origin, place: str | None = None, notify: Notify = lambda notice: None
    ) -> Episode | Skipped:
        """Mask an episode's keys, store what is new in it, and give that. `place` is the file that it was read from."""
        db = self._db
        from_file = origin in ("file", "again")
        with db.write():
            episode = self._timed(_masked(sent))
            compared = Comparison(db, episode, origin, place)
            if compared.marks and compared.new and origin != "again":
                compared.marks.require_key(episode.source)
            if compared.left_out:
                notify(_left_out(episode, compared.left_out))
            if compared.marks and compared.left_out and episode.is_document:
                # The file may have been renamed, and what stands before a short line may change next.
                compared.marks.keep(marks.in_file(note, episode.source) for note in compared.left_out)

            stored = None
            number = 0
            if compared.new:
                label = sources.LABEL + episode.source
                stored, number = self._store_new(compared, (place or label) if from_file else None)
                if episode.turns != sent.turns and any(secrets.MASK in turn.content for turn in stored.turns):
                    notify(f"{episode.source}: {secrets.NOTICE}")
            if not (from_file and (place or episode.is_document)):
                sources.hold(db, compared.holder, [compared.known[index] for index in compared.new])
            elif self._replace_holdings(compared, number) and not stored:
                return Skipped(episode.source, "nothing in it is new, and what it has lost is no longer current")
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
        number = self._db.value("SELECT number FROM episodes WHERE id = ?", name)
        self._db.update("episodes", number, tokens=None, surprise=None, chained=False, **_columns(rest))
        return number

    def _timed(self, episode: Episode) -> Episode:
        # Undated episodes are ordered by this, which a clock that was set back must not upset.
        latest = self._db.value("SELECT created FROM episodes ORDER BY number DESC LIMIT 1")
        return replace(episode, stored=max(now(), latest or ""))

    def _store_whole(self, episode: Episode, place: str | None) -> list[int]:
        episode = self._timed(episode)
        return self.insert_notes(self._db.insert("episodes", place=place, **_columns(episode)), episode)

    def _store_new(self, compared: Comparison, place: str | None) -> tuple[Episode, int]:
        """Store the new part of an episode, and give it with its number. Its notes join the known ones."""
        episode = compared.episode
        new = {index: compared.notes[index] for index in compared.new}
        if len(new) < len(compared.notes):
            # A few lines of a transcript no longer show who takes turns in it.
            speakers = tuple(dict.fromkeys([*episode.speakers, *sorted(cutting.speakers_of(episode))]))
            others = set(compared.notes) - set(new.values())
            episode, places, _ = cutting.without(replace(episode, speakers=speakers), compared.notes, others)
            for index, (turn, start) in zip(compared.new, places, strict=True):
                new[index] = replace(new[index], turn=turn, start=start)
        elif self._db.value("SELECT 1 FROM episodes WHERE id = ?", episode.id):
            episode = replace(episode, id=new_episode_id())
        number = self._db.insert("episodes", place=place, **_columns(episode))
        # Each note follows the one that it followed as it was sent.
        previous = None
        for index in sorted([*new, *compared.known]):
            if index in new:
                compared.known[index] = self._notebook.insert(number, new[index], previous, compared.times[index])
            previous = compared.known[index]
        return episode, number

    def _replace_holdings(self, compared: Comparison, edit: int) -> int:
        """Record what a file has now, and retire what an edit has deleted from a document. Count those notes."""
        episode = compared.episode
        notes = dict.fromkeys(number for _, number in sorted(compared.known.items()))
        dropped = [held.note for held in sources.held(self._db, compared.holder) if held.note not in notes]
        # What people said stays said, when an export no longer reaches back to it.
        stays = dropped if episode.is_document and episode.speakers else []
        self._db.change("DELETE FROM holdings WHERE holder = ?", compared.holder)
        sources.hold(self._db, compared.holder, [*stays, *notes])
        return sources.retire(self._db, dropped, edit) if episode.is_document else 0

    def _why_skipped(self, compared: Comparison) -> str:
        if compared.left_out:
            return "it was forgotten; --relearn takes it back"
        if not compared.known:
            return "it is empty"
        (latest,) = self._notebook.numbered([max(compared.known.values())])
        remedy = ", and rolled back; `hybridmem restore` takes it back" if latest.rolled_back else ""
        return f"already learned, from {latest.source}{remedy}"


def _columns(episode: Episode) -> dict[str, object]:
    fields = ("id", "digest", "source", "title", "code", "speakers", "times", "offsets", "turns")
    return {field: getattr(episode, field) for field in fields} | {"said": episode.date, "created": episode.stored}


def decode(row: tuple) -> Episode | None:
    """Give the episode in a row of `CONTENT`, or None if it no longer matches its digest."""
    name, digest, source, title, turns, said, speakers, code, times, offsets, created = row
    try:
        speakers, times, offsets = (tuple(json.loads(text)) for text in (speakers, times, offsets))
        turns = tuple(Turn(**turn) for turn in json.loads(turns))
        episode = Episode(source, turns, said, speakers, bool(code), times, created, offsets, title, name)
        return episode if digest in (episode.digest, None) else None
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
