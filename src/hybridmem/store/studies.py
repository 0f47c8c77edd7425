"""What a sleep made of each episode. It is kept as soon as it is made, so no later sleep or forget makes it again."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hybridmem.errors import StaleError
from hybridmem.records import StatementDecision, TraceSummary
from hybridmem.store.database import AMONG, LINEAGE, Database


class Slot(NamedTuple):
    """Where the weights hold a note."""

    note: str
    """Its id."""
    adapter: str | None
    """None if no adapter could learn it."""
    number: int


class Study(NamedTuple):
    episode: str
    recipe: str
    """Stands for all that it depends on, besides its episode and the base."""
    readings: Sequence[TraceSummary]
    statements: list[StatementDecision]
    slots: Sequence[Slot]


class Studies:
    def __init__(self, db: Database) -> None:
        self._db = db

    def made(self, recipe: str, episodes: Sequence[str]) -> dict[str, Study]:
        """Give the finished studies of these episodes."""
        query = f"SELECT episode, decision FROM studies WHERE recipe = ? AND episode {AMONG}"
        studies = {}
        with self._db.read():
            for episode, text in self._db.rows(query, recipe, episodes):
                stored = json.loads(text)
                readings = [TraceSummary(*reading) for reading in stored["readings"]]
                statements = [StatementDecision(**statement) for statement in stored["statements"]]
                studies[episode] = Study(episode, recipe, readings, statements, self.begun(episode, recipe))
        return studies

    def readings(self, version: int | None) -> dict[str, Sequence[TraceSummary]]:
        """Give the readings of each episode that the version or an ancestor decided on."""
        query = f"""{LINEAGE} SELECT episode, json_extract(decision, '$.readings')
            FROM decisions JOIN studies USING (episode, recipe) WHERE version IN lineage"""
        rows = self._db.rows(query, version)
        return {episode: [TraceSummary(*reading) for reading in json.loads(text)] for episode, text in rows}

    def sizes(self, episodes: Sequence[str]) -> dict[str, int]:
        """Give about how many characters each of these episodes has."""
        return dict(self._db.rows(f"SELECT id, length(turns) FROM episodes WHERE id {AMONG}", episodes))

    def begun(self, episode: str, recipe: str) -> list[Slot]:
        """List the slots that a study has so far."""
        query = "SELECT note, adapter, slot FROM slots WHERE episode = ? AND recipe = ? ORDER BY rowid"
        return [Slot(*row) for row in self._db.rows(query, episode, recipe)]

    def begin(
        self, episode: str, recipe: str, slots: Sequence[Slot], write_adapters: Callable[[], object] = lambda: None
    ) -> None:
        """Store some of a study's slots."""
        with self._db.write():
            if not self._db.value("SELECT 1 FROM episodes WHERE id = ?", episode):
                raise StaleError(f"Episode {episode} has just been forgotten. Try again.")
            write_adapters()
            rows = [(episode, recipe, *slot) for slot in slots]
            self._db.change_each("INSERT OR REPLACE INTO slots VALUES (?, ?, ?, ?, ?)", rows)

    def keep(self, study: Study) -> None:
        """Store a finished study, whose adapters `begin` has written."""
        decision = {"readings": study.readings, "statements": study.statements}
        with self._db.write():
            self._db.change("DELETE FROM slots WHERE episode = ? AND recipe = ?", study.episode, study.recipe)
            self.begin(study.episode, study.recipe, study.slots)
            self._db.change("INSERT OR REPLACE INTO studies VALUES (?, ?, ?)", study.episode, study.recipe, decision)

    def drop_unused(self, is_damaged: Callable[[str], object]) -> list[str]:
        """Drop the damaged studies that no version holds, as after an interrupted sleep. Give their episodes."""
        query = """SELECT DISTINCT episode, recipe, adapter FROM slots
            WHERE adapter IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM decisions WHERE episode = slots.episode AND recipe = slots.recipe)"""
        with self._db.write():
            keys = sorted({(episode, recipe) for episode, recipe, digest in self._db.rows(query) if is_damaged(digest)})
            for table in ("studies", "slots"):
                self._db.change_each(f"DELETE FROM {table} WHERE episode = ? AND recipe = ?", keys)
        return [episode for episode, _ in keys]

    def slots(self, version: int | None) -> list[Slot]:
        return list(self.held(version).values())

    def held(self, version: int | None) -> dict[int, Slot]:
        """Give the slot of each note that a version's adapters recite, by the note's number."""
        query = f"""{LINEAGE} SELECT notes.number, note, adapter, slot
            FROM decisions JOIN slots USING (episode, recipe) JOIN notes ON note = notes.id
            WHERE version IN lineage AND adapter IS NOT NULL"""
        return {number: Slot(*slot) for number, *slot in self._db.rows(query, version)}
