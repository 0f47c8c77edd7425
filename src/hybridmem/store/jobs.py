"""Work that goes on over several episodes: its goal, dead ends and steps, and the latent tokens of each part."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from hybridmem.errors import StaleError
from hybridmem.records import Note
from hybridmem.store.database import Database, to_json
from hybridmem.store.holdings import SEEN

GOAL, DEAD_END, NEXT_STEP, DONE, FINISHED = "goal", "dead end", "next step", "done", "finished"
QUOTED = (GOAL, DEAD_END, NEXT_STEP)
"""The kinds of step that a reply or a context may quote."""
OFFER = 'Next: "'
"""Begins the line of a reply that quotes a step."""

_STEPS_EACH = 32
_USABLE = "JOIN episodes ON episode = episodes.id WHERE NOT rolled_back"
_CLOSED = f"EXISTS (SELECT 1 FROM closures JOIN steps AS closer ON later = closer.id {_USABLE} AND earlier = steps.id)"
_STEPS = f"""SELECT job, steps.id, episode, part, turn, start, kind, {{text}}, date, episodes.number, {_CLOSED}
    FROM steps JOIN parts USING (episode, part) JOIN episodes ON episode = episodes.id
    WHERE (? OR NOT rolled_back) AND job IN (SELECT value FROM json_each(?))
    ORDER BY job, date, episodes.number, turn, start"""


class Step(NamedTuple):
    id: str
    episode: str
    part: int
    turn: int
    start: int
    kind: str
    text: str
    quote: str
    """With as much around it as it needs to be understood."""
    date: str
    number: int
    """Its episode's."""
    closed: bool = False

    @property
    def order(self) -> tuple[str, int, int, int]:
        return self.date, self.number, self.turn, self.start


class Part(NamedTuple):
    """The turns of an episode that are about one job."""

    episode: str
    part: int
    """Its first turn."""
    job: int
    keys: bytes
    latent: bytes | None = None
    weaver: str = ""
    """The digest of the one that wrote `latent`."""


@dataclass(frozen=True)
class Job:
    number: int
    steps: Sequence[Step]
    """As they were said."""

    def of(self, kind: str) -> list[Step]:
        return [step for step in self.steps if step.kind == kind]

    @property
    def finished(self) -> bool:
        """A later step opens it again."""
        return [step.kind for step in self.steps if step.kind in (NEXT_STEP, FINISHED)][-1:] == [FINISHED]

    @property
    def next_steps(self) -> list[Step]:
        """The open ones of the last part that planned anything. A new plan replaces the one before it."""
        planned = [] if self.finished else self.of(NEXT_STEP)
        return [step for step in planned if step[1:3] == planned[-1][1:3] and not step.closed]


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, part: Part, steps: Sequence[Step], closures: Iterable[tuple[str, str]]) -> None:
        """Each closure is a step and a later one that closes it. A `job` of 0 begins a new one."""
        with self._database.write() as db:
            if db.execute("SELECT 1 FROM episodes WHERE id = ?", (part.episode,)).fetchone() is None:
                raise StaleError(f"Episode {part.episode} has just been forgotten. Try again.")
            job = part.job or db.execute("SELECT coalesce(max(job), 0) + 1 FROM parts").fetchone()[0]
            if db.execute("INSERT OR IGNORE INTO parts VALUES (?, ?, ?, ?, ?, ?)", part._replace(job=job)).rowcount:
                db.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [step[:9] for step in steps])
                query = "INSERT INTO closures SELECT a.id, b.id FROM steps AS a, steps AS b WHERE a.id = ? AND b.id = ?"
                db.executemany(query, closures)

    def exist(self) -> bool:
        with self._database.read() as db:
            return db.execute(f"SELECT 1 FROM parts {_USABLE}").fetchone() is not None

    def parts(self, rolled_back: bool = False) -> list[Part]:
        """Without their latent tokens."""
        query = "SELECT episode, part, job, keys FROM parts JOIN episodes ON episode = id WHERE ? OR NOT rolled_back"
        with self._database.read() as db:
            return [Part(*row) for row in db.execute(query, (rolled_back,))]

    def latent(self, step: Step, weaver: str) -> bytes | None:
        """Of the part that holds this step."""
        query = "SELECT latent FROM parts WHERE episode = ? AND part = ? AND weaver = ?"
        with self._database.read() as db:
            return (db.execute(query, (step.episode, step.part, weaver)).fetchone() or [None])[0]

    def get(self, numbers: Sequence[int], with_text: bool = True, rolled_back: bool = False) -> list[Job]:
        """In the order given. `rolled_back` takes in such episodes too."""
        query = _STEPS.format(text="text, quote" if with_text else "'', ''")
        with self._database.read() as db:
            rows = db.execute(query, (rolled_back, to_json(numbers))).fetchall()
        found = {job: [Step(*row[1:]) for row in own] for job, own in groupby(rows, lambda row: row[0])}
        return [Job(number, found[number]) for number in dict.fromkeys(numbers) if number in found]

    def latest(self, most: int) -> list[int]:
        query = f"""SELECT job FROM steps JOIN parts USING (episode, part) {_USABLE}
            ORDER BY date DESC, steps.rowid DESC LIMIT ?"""
        with self._database.read() as db:
            return list(dict.fromkeys(job for (job,) in db.execute(query, (_STEPS_EACH * most,))))[:most]

    def around(self, places: Sequence[tuple[str, int]]) -> list[int]:
        """The job of each episode's turn, where it has one."""
        query = "SELECT job FROM parts WHERE episode = ? AND part <= ? ORDER BY part DESC LIMIT 1"
        with self._database.read() as db:
            return [job for place in places for (job,) in db.execute(query, place)]

    def under_way(self, episode: str) -> int | None:
        """The last job of the conversation that this episode goes on with, as each exchange of a server's does."""
        query = f"""SELECT job FROM parts WHERE episode != ?1 AND episode IN (SELECT episode FROM holdings
            WHERE holder IN (SELECT holder FROM holdings WHERE episode = ?1 AND holder NOT LIKE '{SEEN}%'))
            ORDER BY rowid DESC LIMIT 1"""
        with self._database.read() as db:
            return (db.execute(query, (episode,)).fetchone() or [None])[0]

    def quoted(self, episode: str) -> dict[str, str]:
        """The quote of each of its steps that a reply may use, by id."""
        query = f"SELECT id, quote FROM steps WHERE episode = ? AND kind IN {QUOTED} ORDER BY turn, start"
        with self._database.read() as db:
            return dict(db.execute(query, (episode,)))


def step_id(episode: str, turn: int, start: int) -> str:
    return f"s{episode}.{turn}.{start}"


def within(db: sqlite3.Connection, note: Note) -> list[str]:
    """What a reply may hold of each step that shares words with the note's quote."""
    query = "SELECT text, quote FROM steps WHERE episode = ? AND turn = ? AND start < ? AND start + length(text) > ?"
    rows = db.execute(query, (note.episode, note.turn, note.start + len(note.quote), note.start))
    return [said for text, quote in rows for said in (text, quote, OFFER + quote)]


def remove(db: sqlite3.Connection, episodes: Sequence[str]) -> None:
    theirs, names = "episode IN (SELECT value FROM json_each(?1))", (to_json(episodes),)
    steps = f"(SELECT id FROM steps WHERE {theirs})"
    db.execute(f"DELETE FROM closures WHERE earlier IN {steps} OR later IN {steps}", names)
    for table in ("steps", "parts"):
        db.execute(f"DELETE FROM {table} WHERE {theirs}", names)
