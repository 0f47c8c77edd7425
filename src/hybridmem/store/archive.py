"""Each episode word for word."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import DOCUMENT, Episode, EpisodeSummary, Skipped, Turn
from hybridmem.store import holdings, marks, novelty, search
from hybridmem.store.database import LINEAGE, Database, moment, now, to_json
from hybridmem.store.novelty import Origin

_SUMMARIES = f"""{LINEAGE}
    SELECT id, source, tokens, surprise,
        coalesce((SELECT CASE action WHEN 'drop' THEN 'dropped' ELSE 'consolidated' END FROM decisions
            WHERE episode = episodes.id AND +version IN lineage), 'pending'),
        rolled_back, coalesce(said, created), created
    FROM episodes"""
_CONTENT = "SELECT id, source, turns, said, speakers, follows, code, times, offsets, created, telling FROM episodes"


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database

    def unseen(self, episode: Episode, origin: Origin, place: str | None = None) -> Episode | Skipped:
        """What `add` would store."""
        with self._database.read() as db:
            rest = novelty.plan(db, episode, origin, place).rest
        return rest if isinstance(rest, Skipped) else rest.episode

    def add(self, episode: Episode, origin: Origin, place: str | None = None) -> Episode | Skipped:
        """Store what is new in the episode, and give that. `place` names the file on disk that it was read from."""
        with self._database.write() as db:
            return add(db, episode, origin, place)

    def add_whole(self, episodes: Sequence[Episode]) -> None:
        """Store each as it is, also where the archive has its words already."""
        with self._database.write() as db:
            for episode in episodes:
                _insert_new(db, episode)

    def summaries(self) -> list[EpisodeSummary]:
        with self._database.read() as db:
            return summaries(db)

    def summary(self, episode: str) -> EpisodeSummary | None:
        with self._database.read() as db:
            row = db.execute(f"{_SUMMARIES} WHERE id = :id", {"version": moment(db).version, "id": episode}).fetchone()
        return row and _summary(row)

    def documents(self, episodes: Sequence[str]) -> set[str]:
        """Those of these episodes that are no conversations."""
        query = "SELECT value FROM json_each(?) WHERE (SELECT role FROM entries WHERE episode = value) = ?"
        with self._database.read() as db:
            return {name for (name,) in db.execute(query, (to_json(episodes), DOCUMENT))}

    def number(self, episode: str) -> int | None:
        """Its place among all that were ever stored, which it keeps when some of its words are forgotten."""
        with self._database.read() as db:
            row = db.execute("SELECT number FROM episodes WHERE id = ?", (episode,)).fetchone()
        return row and row[0]

    def episode(self, episode: str) -> Episode | None:
        with self._database.read() as db:
            return load(db, episode)


def load(db: sqlite3.Connection, episode: str) -> Episode | None:
    row = db.execute(f"{_CONTENT} WHERE id = ?", (episode,)).fetchone()
    if row and (found := decode(row)) is None:
        raise HybridmemError(f"Episode {episode} in the memory's database is damaged. Restore or forget it.")
    return row and found


def intact(db: sqlite3.Connection, episode: str) -> Episode | None:
    """None if it is damaged, too."""
    row = db.execute(f"{_CONTENT} WHERE id = ?", (episode,)).fetchone()
    return row and decode(row)


def summaries(db: sqlite3.Connection) -> list[EpisodeSummary]:
    return list(map(_summary, db.execute(f"{_SUMMARIES} ORDER BY number", {"version": moment(db).version})))


def _summary(row: tuple) -> EpisodeSummary:
    name, source, tokens, surprise, status, rolled_back, date, created = row
    return EpisodeSummary(name, source, tokens, surprise, status, bool(rolled_back), date, created)


def contents(db: sqlite3.Connection) -> Iterator[tuple]:
    """Every episode's row, for `decode`. It begins with the id."""
    return db.execute(f"{_CONTENT} ORDER BY number")


def decode(row: tuple) -> Episode | None:
    """None if the row no longer matches its id."""
    name, source, turns, said, speakers, follows, code, times, offsets, created, telling = row
    try:
        spoken = tuple(Turn(**turn) for turn in json.loads(turns))
        speakers, times, offsets = (tuple(json.loads(part)) for part in (speakers, times, offsets))
        episode = Episode(source, spoken, said, speakers, follows, bool(code), times, created, offsets, telling)
        return episode if episode.id == name else None
    except (ValueError, TypeError, IndexError):
        return None


def resolve(db: sqlite3.Connection, name: str) -> str:
    """The episode or open session whose id begins with `name`."""
    query = "SELECT id FROM (SELECT id FROM episodes UNION SELECT id FROM sessions) WHERE instr(id, ?) = 1 LIMIT 2"
    found = db.execute(query, (name.lower(),)).fetchall() if len(name) >= 4 and name.isascii() else []
    if len(found) > 1:
        raise InputError(f"More than one id begins with {name!r}. Give more of it.")
    if not found:
        raise InputError(f"There is no episode {name!r}. Give at least 4 characters of an id from `hybridmem log`.")
    return found[0][0]


def add(db: sqlite3.Connection, episode: Episode, origin: Origin, place: str | None = None) -> Episode | Skipped:
    plan, number = novelty.plan(db, episode, origin, place), 0
    if isinstance(rest := plan.rest, Skipped):
        new: Episode | Skipped = rest
    else:
        new = told_again(db, rest.episode)
        number, name = _insert_new(db, new), new.id

    def stored(at: int) -> holdings.Held:
        assert not isinstance(rest, Skipped)
        turn, start = rest.place((sent := plan.sent[at]).turn, sent.start)
        return sent._replace(episode=name, turn=turn, start=start, stop=start + sent.stop - sent.start)

    for holder, held in plan.holders.items():
        holdings.put(db, holder, [stored(one) if isinstance(one, int) else one for one in held])
    marks.lift(db, plan.lifted)
    edited = holdings.retire(db, plan.dropped, number)
    for old in filter(None, (load(db, one) for one in edited)):
        search.index(db, old)
    if edited and isinstance(new, Skipped):
        return Skipped(new.source, "nothing in it is new, and what was deleted from it is no longer current")
    return new


def _insert_new(db: sqlite3.Connection, episode: Episode) -> int:
    # Undated episodes are ordered by this, which a clock that was set back must not upset.
    (latest,) = db.execute("SELECT created FROM episodes ORDER BY number DESC LIMIT 1").fetchone() or ("",)
    number = insert(db, replace(episode, stored=max(now(), latest)))
    search.index(db, episode)
    return number


def told_again(db: sqlite3.Connection, episode: Episode) -> Episode:
    """With an id that no stored episode has."""
    query, opening = "SELECT max(telling) FROM episodes WHERE id BETWEEN ?1 AND ?1 || 'g'", episode.id[:10]
    if db.execute("SELECT 1 FROM episodes WHERE id = ?", (episode.id,)).fetchone() is None:
        return episode
    return replace(episode, telling=db.execute(query, (opening,)).fetchone()[0] + 1)


def insert(db: sqlite3.Connection, new: Episode, number: int | None = None) -> int:
    """Gives its number."""
    lists = map(to_json, (new.speakers, new.times, new.offsets, new.turns))
    return db.execute(
        """INSERT INTO episodes (number, id, source, said, created, follows, telling, code, speakers, times, offsets,
        turns) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number""",
        (number, new.id, new.source, new.date, new.stored, new.follows, new.telling, new.code, *lists),
    ).fetchall()[0][0]
