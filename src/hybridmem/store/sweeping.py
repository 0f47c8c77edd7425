"""Removes the files that nothing needs, and finishes an erasure that was cut short."""

from pathlib import Path

from hybridmem.errors import DamageError, HybridmemError
from hybridmem.store import blobs
from hybridmem.store.database import own_files
from hybridmem.store.memory import SUMS, TRACE, Memory


def sweep(memory: Memory) -> str | None:
    """Remove unused files. After an erasure, also drop the sessions' saved states and write the database anew.

    That takes as much room again as the database. Without it the memory still works, and this gives a warning.
    """
    db = memory.database
    if not db.path.exists():
        return None
    with db.write():
        erasures, scrubbed = db.row("SELECT erasures, scrubbed FROM memory") or (0, 0)
        for path in _unused(memory, erasures > scrubbed):
            path.unlink(missing_ok=True)
    if erasures == scrubbed:
        return None
    try:
        db.compact()
        db.change("UPDATE memory SET scrubbed = max(scrubbed, ?)", erasures)
    except HybridmemError as error:
        return (
            f"It is erased, but {db.path} could not be written anew ({error.__cause__}), so scraps may "
            "remain in its unused space. The next sleep or forget tries again."
        )
    return None


def adapters_in_use(memory: Memory) -> set[str]:
    query = "SELECT digest FROM versions UNION SELECT merged FROM versions UNION SELECT adapter FROM slots"
    return set(memory.database.column(query)) - {None}


def _unused(memory: Memory, erased: bool) -> list[Path]:
    adapters = adapters_in_use(memory)
    episodes = set(memory.database.column("SELECT id FROM episodes"))
    sessions = set(memory.database.column("SELECT id FROM sessions"))
    unused: list[Path] = []
    for folder in (memory.folder, memory.adapters, memory.traces, memory.journal.folder):
        unused += folder.glob(".partial-*")
    unused += [path for path in own_files(memory.adapters) if path.stem not in adapters]
    for path in own_files(memory.traces):
        if not _is_of(path, episodes):
            unused.append(path)
    for path in own_files(memory.journal.folder):
        if path.stem not in sessions or (erased and path.suffix != ".lock"):
            unused.append(path)
    return unused


def _is_of(path: Path, episodes: set[str]) -> bool:
    """Tell whether a file in `traces` was computed from these episodes alone."""
    episode, _, kind = path.stem.partition("-")
    if kind.startswith(SUMS):
        try:
            return episodes.issuperset(blobs.header(path)["episodes"])
        except DamageError:
            return False
    return kind.startswith(TRACE) and episode in episodes
