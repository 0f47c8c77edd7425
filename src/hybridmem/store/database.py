"""The SQLite file that holds a memory's archive and history. Its transactions are the memory's locks."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hybridmem.errors import HybridmemError, InputError

FORMAT = 1

_SCHEMA = (
    "CREATE TABLE memory (base TEXT NOT NULL, init TEXT NOT NULL, config TEXT NOT NULL, head INTEGER)",
    """CREATE TABLE episodes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, source TEXT NOT NULL,
        tokens INTEGER NOT NULL, surprise REAL NOT NULL, created TEXT NOT NULL, read_with INTEGER,
        trace TEXT NOT NULL, turns TEXT NOT NULL)""",
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, digest TEXT NOT NULL, created TEXT NOT NULL,
        config TEXT NOT NULL, audit TEXT NOT NULL)""",
    """CREATE TABLE decisions (
        version INTEGER NOT NULL, episode TEXT NOT NULL, action TEXT NOT NULL, score REAL NOT NULL,
        reason TEXT NOT NULL, statements TEXT NOT NULL, PRIMARY KEY (version, episode))""",
    """CREATE TABLE facts (
        version INTEGER NOT NULL, episode TEXT NOT NULL, text TEXT NOT NULL, questions TEXT NOT NULL,
        topics TEXT NOT NULL)""",
    f"PRAGMA user_version = {FORMAT}",
)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """A memory that was never written reads as an empty one, and reading creates no file."""
    try:
        if write:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.touch(mode=0o600)
        with closing(_begin(path if path.exists() else None, write)) as connection:
            yield connection
            connection.commit()
    except (sqlite3.Error, OSError) as error:
        raise HybridmemError(f"Cannot {'write' if write else 'read'} {path}: {error}. Nothing was changed.") from error


def _begin(path: Path | None, write: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)
    try:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise InputError(f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade hybridmem.")
        if found == 0 and path and not write:
            connection.close()
            return _begin(None, write)
        for statement in _SCHEMA if found == 0 else ():
            connection.execute(statement)
    except BaseException:
        connection.close()
        raise
    return connection
