"""Removes episodes, and everything that was derived from them, from a memory's files."""

import sqlite3
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePath

from hybridmem.errors import InputError
from hybridmem.records import clean_text
from hybridmem.store import archive, journal
from hybridmem.store.memory import BASE_READING, Memory

_HELD = """WITH RECURSIVE held(id) AS (
        SELECT version FROM decisions WHERE episode IN doomed
        UNION SELECT versions.id FROM versions JOIN held ON parent = held.id)
    SELECT id FROM held ORDER BY id"""


def select(memory: Memory, ids: Sequence[str], source: str | None, matching: str | None) -> list[str]:
    """The episodes and open sessions that have one of these ids, come from `source`, or hold `matching`."""
    if not (ids or source or matching) or any(text is not None and not text.strip() for text in (source, matching)):
        raise InputError("Say what to forget: ids, a source, or some text to match. None may be blank.")
    with memory.database.read() as db:
        found = [archive.resolve(db, name) for name in ids]
        if source:
            rows = db.execute("SELECT id, source FROM episodes ORDER BY number")
            names = {str(PurePath(clean_text(source))), clean_text(str(Path(source).expanduser().resolve()))}
            found += [name for name, origin in rows if any(_comes_from(origin, name) for name in names)]
        if matching:
            found += _holding(db, _fold(matching))
    return list(dict.fromkeys(found))


def _comes_from(origin: str, source: str) -> bool:
    """A folder or an archive takes in its files, and a file its conversations."""
    return origin == source or (origin.startswith(source) and origin[len(source)] in "/\\#")


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", clean_text(text)).casefold().split())


def _holding(db: sqlite3.Connection, wanted: str) -> list[str]:
    texts = {}
    for row in archive.contents(db):
        # A damaged episode is matched as it is stored, so that it cannot hide anything.
        episode = archive.decode(row)
        parts = [episode.source, *episode.speakers, *(turn.content for turn in episode.turns)] if episode else row
        texts[row[0]] = any(wanted in _fold(str(part)) for part in parts)
    for session in journal.listed(db):
        texts[session.id] = any(wanted in _fold(turn.content) for turn in journal.turns(db, session.id))
    return [name for name, holds in texts.items() if holds]


def erase(memory: Memory, names: Sequence[str]) -> list[int]:
    """Gives the versions that went too. If the head was one, the memory is left with none."""
    with memory.database.write() as db:
        db.execute("CREATE TEMP TABLE doomed (id TEXT PRIMARY KEY)")
        db.executemany("INSERT INTO doomed VALUES (?)", [(name,) for name in names])
        versions = db.execute(_HELD).fetchall()
        db.execute("INSERT OR IGNORE INTO forgotten SELECT mark FROM marks WHERE episode IN doomed")
        db.execute("DELETE FROM episodes WHERE id IN doomed")
        for table in ("marks", "facts", "passages"):
            db.execute(f"DELETE FROM {table} WHERE episode IN doomed")
        # The index keeps deleted words until it is made again.
        db.execute("INSERT INTO passages (passages) VALUES ('rebuild')")
        for name in names:
            journal.remove(db, name)
        db.executemany("DELETE FROM versions WHERE id = ?", versions)
        db.executemany("DELETE FROM decisions WHERE version = ?", versions)
        # A survivor's study material depends on the base alone, and spares the rebuild writing it again.
        db.executemany("UPDATE facts SET version = NULL, chain = 0 WHERE version = ?", versions)
        db.executemany("UPDATE memory SET head = NULL WHERE head = ?", versions)
        if versions:
            db.execute("UPDATE episodes SET surprise = NULL")
        db.execute("UPDATE memory SET erasures = erasures + 1")
    sweep(memory)
    return [version for (version,) in versions]


def sweep(memory: Memory) -> None:
    """Remove the files that nothing needs, and finish an erasure that a crash cut short."""
    if not memory.database.path.exists():
        return
    with memory.database.write() as db:
        erasures, scrubbed = db.execute("SELECT erasures, scrubbed FROM memory").fetchone() or (0, 0)
        for path in _unused(memory, db, erasures > scrubbed):
            path.unlink(missing_ok=True)
    if erasures > scrubbed:
        memory.database.compact()
        with memory.database.write() as db:
            db.execute("UPDATE memory SET scrubbed = max(scrubbed, ?)", (erasures,))


def _unused(memory: Memory, db: sqlite3.Connection, erased: bool) -> list[Path]:
    adapters = {digest for (digest,) in db.execute("SELECT digest FROM versions")}
    statuses = {episode.id: episode.status for episode in archive.summaries(db)}
    sessions = {session.id for session in journal.listed(db)}

    def needed(trace: Path) -> bool:
        # One that the base alone read is kept for the next rebuild. Any other serves one sleep.
        episode, _, reading = trace.stem.partition("-")
        awaited = statuses.get(episode) == "pending" and not erased
        return episode in statuses and (awaited or reading.startswith(BASE_READING))

    return [
        *memory.folder.glob(".partial-*"),
        *(path for path in memory.adapters.glob("*") if path.stem not in adapters),
        *(path for path in memory.traces.glob("*") if not needed(path)),
        *(
            path
            for path in memory.journal.folder.glob("*")
            if path.stem not in sessions or (erased and path.suffix != ".lock")
        ),
    ]
