"""What each sleep made, and which of them is the head."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from hybridmem.config import Config, SleepConfig, override
from hybridmem.errors import InputError, StaleError
from hybridmem.records import Audit, Decision, Head, Note, Snapshot, StatementDecision, Version
from hybridmem.store.archive import Archive
from hybridmem.store.database import AMONG, FORMAT, HEAD_LINEAGE, LINEAGE, Database, Moment, now
from hybridmem.store.notebook import Notebook
from hybridmem.store.schema import FORGET_REQUEST

_HOLDING = f"""WITH RECURSIVE holding(id) AS (
        SELECT version FROM decisions WHERE episode {AMONG}
        UNION SELECT versions.id FROM versions JOIN holding ON parent = holding.id)
    SELECT id FROM holding ORDER BY id"""
# Episodes go by their numbers, since one that a forget shortens gets a new id.
_SLEEPS = f"""{HEAD_LINEAGE} SELECT json_extract(config, '$.sleep'), rehearsed, (
        SELECT json_group_array(episodes.number) FROM decisions JOIN episodes ON episode = episodes.id
        WHERE version = versions.id)
    FROM versions WHERE id IN lineage AND format = {FORMAT} ORDER BY id"""


@dataclass(frozen=True)
class VersionRecord:
    """All that a version records of the sleep that made it."""

    parent: int | None
    digest: str
    rehearsed: bool
    config: Config
    audit: Audit
    decisions: list[Decision]
    snapshot: Snapshot
    format: int = FORMAT
    """In format 1, the version's own file is one adapter that was taught every fact."""
    merged: str | None = None
    """The digest of the adapter that answers with no router, if that has been made."""


class Versions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def listed(self) -> list[Version]:
        decided = defaultdict(list)
        with self._db.read():
            for version, episode in self._db.rows("SELECT version, episode FROM decisions ORDER BY number"):
                decided[version].append(episode)
            rows = self._db.rows("SELECT id, parent, digest, created FROM versions ORDER BY id")
        return [Version(number, parent, digest, decided[number], created) for number, parent, digest, created in rows]

    def record(self, version: int) -> VersionRecord:
        query = "SELECT parent, digest, rehearsed, config, audit, snapshot, format, merged FROM versions WHERE id = ?"
        with self._db.read():
            row = 0 < version < 1 << 62 and self._db.row(query, version)
            if not row:
                raise InputError(f"There is no version {version}. `hybridmem log` lists those that were not erased.")
            decisions = [decision for _, decision in self._decisions("version", version)]
        parent, digest, rehearsed, config, audit, snapshot, *kind = row
        changed = json.loads(snapshot)
        snapshot = Snapshot(changed["matrices"], list(map(tuple, changed["neurons"])))
        audit = Audit(**json.loads(audit))
        return VersionRecord(parent, digest, bool(rehearsed), load_config(config), audit, decisions, snapshot, *kind)

    def is_outdated(self, version: int | None) -> bool:
        """Tell whether an older format made this version. Nothing can be added to it, so the next sleep starts anew."""
        return bool(self._db.value("SELECT format < ? FROM versions WHERE id = ?", FORMAT, version))

    def promoted(self, version: int | None) -> list[str]:
        """List the episodes whose deltas make up the version's promoted LoRA."""
        query = f"{LINEAGE} SELECT episode FROM decisions WHERE version IN lineage AND action = 'promote'"
        return self._db.column(query, version)

    def decisions(self, episode: str) -> list[tuple[int, Decision]]:
        """List what each version did with this episode."""
        return self._decisions("episode", episode)

    def lineage(self, version: int | None) -> list[int]:
        """List the version and its ancestors, oldest first."""
        return self._db.column(f"{LINEAGE} SELECT id FROM versions WHERE id IN lineage ORDER BY id", version)

    def episodes(self, version: int | None) -> list[str]:
        """List the episodes that the version or an ancestor decided on."""
        query = f"{LINEAGE} SELECT episode FROM decisions WHERE version IN lineage ORDER BY number"
        return self._db.column(query, version)

    def holding(self, episodes: Sequence[str]) -> list[int]:
        """List the versions that decided on any of these episodes, and their descendants."""
        return self._db.column(_HOLDING, episodes)

    def facts(self, version: int | None) -> list[Note]:
        """List the notes that the version's weights were taught, oldest first. Not all need be current."""
        held = f"{LINEAGE} SELECT note FROM decisions JOIN slots USING (episode, recipe) WHERE version IN lineage"
        return Notebook(self._db).select(f"notes.id IN ({held}) AND kind != ?", version, FORGET_REQUEST)

    def commit(self, since: Moment, record: VersionRecord, recipe: str, write_adapter: Callable[[], object]) -> int:
        """Record a version and make it the head. `recipe` is that of its episodes' studies."""
        db = self._db
        columns: dict[str, Any] = asdict(record) | {"config": stored_settings(record.config), "created": now()}
        decisions = columns.pop("decisions")
        with db.write():
            db.require(since)
            write_adapter()
            version = db.insert("versions", **columns)
            for decision in decisions:
                db.insert("decisions", version=version, recipe=recipe, **decision)
            self._move_head(version, [decision.episode for decision in record.decisions])
        return version

    def keep_merged(self, version: int, digest: str, write_adapter: Callable[[], object]) -> None:
        with self._db.write():
            if not self._db.change("UPDATE versions SET merged = ? WHERE id = ?", digest, version):
                raise StaleError(f"A forget has just erased version {version}. Try again.")
            write_adapter()

    def rollback(self, version: int | None, head: int | None = None) -> Head:
        """Move the head to `version`. If `head` is given, only while that is the head, where 0 stands for none."""
        db = self._db
        with db.write():
            old = db.moment().version
            if head not in (None, old or 0):
                raise StaleError("The head has moved since you looked, so nothing was rolled back. Look again.")
            digest = None if version is None else self.record(version).digest
            db.change(f"UPDATE episodes SET rolled_back = 1, owed = 0 WHERE owed OR id {AMONG}", self.episodes(old))
            self._move_head(version, self.episodes(version))
        return Head(version, digest)

    def restore(self, ids: Sequence[str]) -> list[str]:
        """Make these rolled-back episodes pending again, or all of them if none is named. Give their ids."""
        with self._db.write():
            rolled_back = self._db.column("SELECT id FROM episodes WHERE rolled_back ORDER BY number")
            names = list(map(Archive(self._db).resolve, ids)) or rolled_back
            for name in set(names) - set(rolled_back):
                raise InputError(f"Episode {name} is not rolled back. `hybridmem log` lists those that are.")
            self._db.change(f"UPDATE episodes SET rolled_back = 0 WHERE id {AMONG}", names)
        return names

    def erase(self, episodes: Sequence[str]) -> list[int]:
        """Erase what sleeps made of these episodes, and give the versions that held it."""
        db = self._db
        versions = self.holding(episodes)
        head = db.moment().version
        if head in versions:
            # A rollback that comes before the rebuild must still undo what the head held.
            db.change(f"UPDATE episodes SET owed = 1 WHERE id {AMONG}", self.episodes(head))
            db.change("UPDATE memory SET sleeps = ?", db.rows(_SLEEPS))
        db.change(f"DELETE FROM versions WHERE id {AMONG}", versions)
        db.change(f"DELETE FROM studies WHERE episode {AMONG}", episodes)
        db.change(f"DELETE FROM slots WHERE episode {AMONG}", episodes)
        # What an older format's version held is of no use without it.
        db.change("""DELETE FROM slots WHERE recipe LIKE 'old %'
            AND NOT EXISTS (SELECT 1 FROM decisions WHERE episode = slots.episode AND recipe = slots.recipe)""")
        if versions:
            # Format 1 read an episode with the adapter of the time.
            db.change("UPDATE episodes SET surprise = NULL WHERE id NOT IN (SELECT episode FROM studies)")
        return versions

    def erased_sleeps(self) -> Iterator[tuple[SleepConfig, bool, list[str]]]:
        """Give the settings, `rehearsed` and the remaining episodes of each sleep behind the last erased head."""
        for settings, rehearsed, numbers in json.loads(self._db.value("SELECT sleeps FROM memory") or "[]"):
            episodes = self._db.column(f"SELECT id FROM episodes WHERE number {AMONG}", numbers)
            yield SleepConfig(**json.loads(settings)), bool(rehearsed), episodes

    def _decisions(self, column: str, value: object) -> list[tuple[int, Decision]]:
        query = f"SELECT version, statements, episode, action, score, reason FROM decisions WHERE {column} = ?"
        decisions = []
        for version, statements, episode, action, score, reason in self._db.rows(f"{query} ORDER BY number", value):
            statements = [StatementDecision(**statement) for statement in json.loads(statements)]
            decisions.append((version, Decision(episode, action, score, reason, statements)))
        return decisions

    def _move_head(self, version: int | None, held: Sequence[str]) -> None:
        self._db.change("UPDATE memory SET head = ?", version)
        self._db.change(f"UPDATE episodes SET rolled_back = 0, owed = 0 WHERE id {AMONG}", held)


def stored_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in asdict(config).items() if key != "train"}


def load_config(text: str) -> Config:
    return override(Config(), json.loads(text))
