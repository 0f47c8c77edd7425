"""What each sleep made, and which of them is the head."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from hybridmem.config import Config, override
from hybridmem.errors import InputError
from hybridmem.records import Audit, Decision, Fact, Head, Snapshot, StatementDecision, Version
from hybridmem.store.database import LINEAGE, Database, Moment, moment, now, require, to_json


@dataclass(frozen=True)
class Night:
    """All that a version records of the sleep that made it."""

    parent: int | None
    digest: str
    rehearsed: bool
    config: Config
    audit: Audit
    decisions: list[Decision]
    snapshot: Snapshot


class Versions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def night(self, version: int) -> Night:
        with self._database.read() as db:
            parent, digest, rehearsed, config = _row(db, version, "parent, digest, rehearsed, config")
            audit, changed = map(json.loads, _row(db, version, "audit, snapshot"))
            decisions = [decision for _, decision in _decisions(db, "version", version)]
        snapshot = Snapshot(changed["matrices"], list(map(tuple, changed["neurons"])))
        return Night(parent, digest, bool(rehearsed), load_config(config), Audit(**audit), decisions, snapshot)

    def decisions(self, episode: str) -> list[tuple[int, Decision]]:
        """What each version did with this episode."""
        with self._database.read() as db:
            return _decisions(db, "episode", episode)

    def lineage(self, version: int | None) -> list[int]:
        """The version and its ancestors, oldest first."""
        with self._database.read() as db:
            query = f"{LINEAGE} SELECT id FROM versions WHERE id IN lineage ORDER BY id"
            return [number for (number,) in db.execute(query, {"version": version})]

    def episodes(self, version: int | None) -> list[str]:
        """Those that the version or an ancestor decided on."""
        with self._database.read() as db:
            return _decided(db, version)

    def facts(self, version: int | None) -> list[Fact]:
        """Every telling that the version or an ancestor rehearsed, in the order of rehearsal."""
        with self._database.read() as db:
            query = """SELECT text, episode, questions, topics, chain, date, said
                FROM facts LEFT JOIN episodes ON episode = id WHERE version IN lineage ORDER BY facts.number"""
            rows = db.execute(f"{LINEAGE} {query}", {"version": version})
            return [
                Fact(text, episode, _list(asked), _list(topics), chain, date, bool(said))
                for text, episode, asked, topics, chain, date, said in rows
            ]

    def study_material(self, recipe: str) -> dict[str, Fact]:
        """What the base has written under this recipe, by statement. It depends on nothing else."""
        with self._database.read() as db:
            rows = db.execute("SELECT text, questions, topics FROM facts WHERE recipe = ?", (recipe,))
            return {text: Fact(text, "", _list(questions), _list(topics)) for text, questions, topics in rows}

    def commit(
        self, since: Moment, night: Night, facts: Sequence[tuple[Fact, str]], write_adapter: Callable[[], object]
    ) -> int:
        """Record a version and make it the head. Each fact comes with the recipe of its study material."""
        with self._database.write() as db:
            require(db, since)
            write_adapter()
            records = dump_config(night.config), to_json(night.audit), to_json(night.snapshot)
            (version,) = db.execute(
                "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                (night.parent, night.digest, now(), night.rehearsed, *records),
            ).fetchone()
            db.executemany(
                "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [(version, d.episode, d.action, d.score, d.reason, to_json(d.statements)) for d in night.decisions],
            )
            db.execute("DELETE FROM facts WHERE version IS NULL")
            db.executemany(
                "INSERT INTO facts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    (version, f.episode, f.text, f.chain, f.date, how, to_json(f.questions), to_json(f.topics))
                    for f, how in facts
                ],
            )
            _move_head(db, version, [decision.episode for decision in night.decisions], [])
        return version

    def rollback(self, version: int | None) -> Head:
        with self._database.write() as db:
            (digest,) = (None,) if version is None else _row(db, version, "digest")
            held = _decided(db, version)
            _move_head(db, version, held, list(set(_decided(db, moment(db).version)) - set(held)))
        return Head(version, digest)


def listed(db: sqlite3.Connection) -> list[Version]:
    decided: dict[int, list[str]] = {}
    for version, episode in db.execute("SELECT version, episode FROM decisions ORDER BY number"):
        decided.setdefault(version, []).append(episode)
    rows = db.execute("SELECT id, parent, digest, created FROM versions ORDER BY id")
    return [Version(number, parent, digest, decided.get(number, []), at) for number, parent, digest, at in rows]


def stored_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in asdict(config).items() if key != "train"}


def dump_config(config: Config) -> str:
    return to_json(stored_settings(config))


def load_config(text: str) -> Config:
    return override(Config(), json.loads(text))


def _row(db: sqlite3.Connection, version: int, columns: str) -> tuple:
    row = 0 < version < 1 << 62 and db.execute(f"SELECT {columns} FROM versions WHERE id = ?", (version,)).fetchone()
    if not row:
        raise InputError(f"There is no version {version}. `hybridmem log` lists those that no forget has erased.")
    return row


def _decided(db: sqlite3.Connection, version: int | None) -> list[str]:
    query = f"{LINEAGE} SELECT episode FROM decisions WHERE version IN lineage ORDER BY number"
    return [episode for (episode,) in db.execute(query, {"version": version})]


def _decisions(db: sqlite3.Connection, column: str, value: object) -> list[tuple[int, Decision]]:
    query = f"SELECT version, episode, action, score, reason, statements FROM decisions WHERE {column} = ?"
    return [
        (version, Decision(episode, action, score, reason, [StatementDecision(**one) for one in json.loads(said)]))
        for version, episode, action, score, reason, said in db.execute(f"{query} ORDER BY number", (value,))
    ]


def _move_head(db: sqlite3.Connection, version: int | None, held: list[str], undone: list[str]) -> None:
    db.execute("UPDATE memory SET head = ?", (version,))
    changes = [(False, name) for name in held] + [(True, name) for name in undone]
    db.executemany("UPDATE episodes SET rolled_back = ?1 WHERE id = ?2 AND rolled_back != ?1", changes)


def _list(text: str) -> tuple[str, ...]:
    return tuple(json.loads(text))
