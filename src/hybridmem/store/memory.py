"""A memory's folder, and the parts of it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from hybridmem.config import Config, from_preset, presets
from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.records import History
from hybridmem.store import archive, journal, migration, notebook, studies, versions
from hybridmem.store.database import AMONG, Database, Moment

TRACE = "read"
SUMS = "sums"
"""These follow the dash in the names of the files in `traces`. Any other name there is of an older format."""


@dataclass(frozen=True)
class Identity:
    """What a memory remembers of how it was made."""

    base: str
    """The base model's fingerprint, or empty until that is first loaded."""
    init: str
    """The digest of the meta-learned initialisation, or empty."""
    config: Config


class Memory:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and a memory is a folder. Choose another path.")
        self.folder = folder
        self.database = Database(folder, migration.migrate)
        self.traces = folder / "traces"
        self.adapters = folder / "adapters"
        self.init = folder / "init.safetensors"
        self.archive = archive.Archive(self.database)
        self.versions = versions.Versions(self.database)
        self.journal = journal.Journal(self.database)
        self.notebook = notebook.Notebook(self.database)
        self.studies = studies.Studies(self.database)

    def adapter_file(self, digest: str) -> Path:
        return self.adapters / f"{digest}.safetensors"

    def identity(self) -> Identity | None:
        row = self.database.row("SELECT base, init, config FROM memory")
        return row and Identity(row[0], row[1], versions.load_config(row[2]))

    def create(self, identity: Identity, init: Callable[[], bytes] | None) -> None:
        """Make the memory, unless it exists. `init` gives the initialisation's file, of which it keeps its own copy."""
        # Sweeping removes what it does not know from these.
        for part in (self.traces, self.adapters, self.journal.folder):
            if not self.database.path.exists() and any(part.glob("*")):
                raise InputError(f"{self.folder} is not a memory, and {part} is in the way. Choose another folder.")
        with self.database.write():
            if self.identity() is None:
                if init:
                    write_atomically(self.init, init())
                config = versions.stored_settings(identity.config)
                self.database.insert("memory", base=identity.base, init=identity.init, config=config)
            self.check_base(identity)

    def check_base(self, wanted: Identity) -> None:
        """Refuse another base or initialisation. Record the base's fingerprint when it is first known."""
        own = self.identity()
        if own is None:
            return
        if own.base and wanted.base:
            same_base = own.base == wanted.base
        else:
            # A name that never led to a model, because it was mistyped or has moved, gives way to one that does.
            same_base = own.config.model == wanted.config.model or not (own.base or _exists(own.config.model))
        if not same_base:
            raise InputError(
                f"The memory in {self.folder} was made for another base: {_described(own)}, "
                f"not {_described(wanted)}. Use that model, or another memory folder."
            )
        if own.init != wanted.init:
            raise InputError(
                f"The memory in {self.folder} was made with another initialisation ({own.config.init}). "
                "Leave --init out, or use another memory folder."
            )
        if wanted.base and not own.base:
            config = replace(own.config, model=wanted.config.model, revision=wanted.config.revision)
            statement = "UPDATE memory SET base = ?, config = ? WHERE base = ''"
            self.database.change(statement, wanted.base, versions.stored_settings(config))

    def moment(self) -> Moment:
        return self.database.moment()

    def history(self) -> History:
        with self.database.read():
            head = self.moment().version
            return History(head, self.versions.listed(), self.archive.summaries(), self.journal.listed())

    def note_reading(self, episode: str, tokens: int, surprise: float) -> None:
        self.database.change("UPDATE episodes SET tokens = ?, surprise = ? WHERE id = ?", tokens, surprise, episode)

    def keep_cache(self, episodes: Collection[str], write: Callable[[], None]) -> None:
        """Call `write` to store what was computed from these episodes, unless one has been forgotten meanwhile."""
        with self.database.write():
            if self.database.value(f"SELECT count(*) FROM episodes WHERE id {AMONG}", list(episodes)) == len(episodes):
                write()


def _exists(model: str) -> bool:
    return Path(model).is_dir() or any(from_preset(preset).model == model for preset in presets())


def _described(identity: Identity) -> str:
    return f"{identity.config.model} ({identity.base[:12]})" if identity.base else identity.config.model
