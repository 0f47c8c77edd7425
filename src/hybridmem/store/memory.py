"""A memory's folder, and the parts of it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hybridmem.config import Config
from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.records import Fact, History
from hybridmem.store import archive, database, jobs, journal, notebook, studies, versions
from hybridmem.store.database import Database, Moment

READ_ALONE = "alone"
"""Begins the name of a trace. Those of format 1 begin otherwise, and may hold something of other episodes."""


@dataclass(frozen=True)
class Identity:
    """What a memory remembers of how it was made."""

    base: str
    init: str
    """The digest of the meta-learned initialisation, or empty."""
    config: Config


class Memory:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and a memory is a folder. Choose another path.")
        self.folder, self.database = folder, Database(folder)
        self.traces, self.adapters, self.init = folder / "traces", folder / "adapters", folder / "init.safetensors"
        self.archive = archive.Archive(self.database)
        self.versions = versions.Versions(self.database)
        self.journal = journal.Journal(self.database)
        self.notebook = notebook.Notebook(self.database)
        self.jobs = jobs.Jobs(self.database)
        self.studies = studies.Studies(self.database)

    def adapter_file(self, digest: str) -> Path:
        return self.adapters / f"{digest}.safetensors"

    def identity(self) -> Identity | None:
        with self.database.read() as db:
            row = db.execute("SELECT base, init, config FROM memory").fetchone()
        return row and Identity(row[0], row[1], versions.load_config(row[2]))

    def create(self, identity: Identity, init: Callable[[], bytes] | None) -> None:
        """Unless it exists. `init` gives the initialisation's file, of which a memory keeps its own copy."""
        # Sweeping removes what it does not know from these.
        parts = (self.traces, self.adapters, self.journal.folder)
        if not self.database.path.exists() and (taken := next((p for p in parts if any(p.glob("*"))), None)):
            raise InputError(f"{self.folder} is not a memory, and {taken} is in the way. Choose another folder.")
        with self.database.write() as db:
            if db.execute("SELECT 1 FROM memory").fetchone() is None:
                if init:
                    write_atomically(self.init, init())
                row = identity.base, identity.init, versions.dump_config(identity.config)
                db.execute("INSERT INTO memory (base, init, config) VALUES (?, ?, ?)", row)
        self.check_base(identity)

    def check_base(self, wanted: Identity) -> None:
        if (own := self.identity()) and own.base != wanted.base:
            raise InputError(
                f"The memory in {self.folder} was made for another base: {own.config.model} ({own.base[:12]}), "
                f"not {wanted.config.model} ({wanted.base[:12]}). Use that model, or another memory folder."
            )
        if own and own.init != wanted.init:
            raise InputError(
                f"The memory in {self.folder} was made with another initialisation ({own.config.init}). "
                "Leave --init out, or use another memory folder."
            )

    def moment(self) -> Moment:
        with self.database.read() as db:
            return database.moment(db)

    def facts(self) -> list[Fact]:
        """What the head was taught."""
        return self.versions.facts(self.moment().version)

    def history(self) -> History:
        with self.database.read() as db:
            return History(database.moment(db).version, versions.listed(db), archive.summaries(db), journal.listed(db))

    def note_reading(
        self, since: Moment, episode: str, tokens: int, surprise: float, write: Callable[[], None] | None
    ) -> None:
        """`write` stores the trace. Nothing is kept of a reading that began before a forget."""
        with self.database.write() as db:
            kept = db.execute("SELECT 1 FROM episodes WHERE id = ?", (episode,)).fetchone()
            if kept and database.moment(db).erasures == since.erasures:
                if write:
                    write()
                db.execute("UPDATE episodes SET tokens = ?, surprise = ? WHERE id = ?", (tokens, surprise, episode))
