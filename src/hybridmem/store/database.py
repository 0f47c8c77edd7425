"""The SQLite file that holds a memory's archive and history.

Its write lock is the memory's lock. Other files are written and removed only while it is held, before the rows that
name them and after those rows are gone. So a crash can leave an unused file, but never a broken memory.
"""

import json
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from hybridmem.errors import HybridmemError, InputError, StaleError
from hybridmem.records import timestamp

FORMAT = 3
FILE_NAME = "memory.db"
UNCHANGED = "What was stored before is unchanged."
_OWN_FILE = re.compile(r"(?:[0-9a-f]{16}(?:-\w+)?|[0-9a-f]{64})\.(?:safetensors|lock)")
_PRAGMAS = "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON"
_RESTORE = "Restore it from a backup, or use another memory folder."

# What is consolidated and what is known follow from a version's ancestors, so moving the head needs no edits.
LINEAGE = """WITH RECURSIVE lineage(id) AS (
    SELECT ? UNION SELECT parent FROM versions JOIN lineage USING (id) WHERE parent IS NOT NULL)"""
HEAD_LINEAGE = LINEAGE.replace("?", "head FROM memory")
AMONG = "IN (SELECT value FROM json_each(?))"
"""Tests for membership of a list, which is passed as JSON and so may be of any length."""
AS_BOOL = 'AS "flag [hybridmem_bool]"'
sqlite3.register_converter("hybridmem_bool", lambda stored: stored != b"0")


class Moment(NamedTuple):
    """The state of the memory that some long work started from."""

    version: int | None
    digest: str | None
    erasures: int


class _Thread(threading.local):
    connection: sqlite3.Connection | None = None


class Database:
    """Each query joins the transaction that its thread has open, or else runs in one of its own."""

    def __init__(self, folder: Path, migrate: Callable[["Database", int], None]) -> None:
        """`migrate` brings a database of the given format, which is 0 for an empty one, to today's."""
        self.folder = folder
        self.path = folder / FILE_NAME
        self._count = folder / ".writes"
        """Holds how many writes the database has had, so that an older copy of it is not taken for the truth."""
        self._migrate = migrate
        self._thread = _Thread()

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        """Open a transaction. A memory that was never written reads as an empty one, and reading creates no file."""
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction(write=True)

    def rows(self, query: str, *values: object) -> list[Any]:
        # A query that is not read to its end keeps the file locked, for as long as a traceback holds its cursor.
        with self.read() as connection:
            return connection.execute(query, _bound(values)).fetchall()

    def records(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Give each row by its columns' names."""
        with self.read() as connection:
            cursor = connection.execute(query, _bound(values))
            cursor.row_factory = sqlite3.Row
            return list(map(dict, cursor.fetchall()))

    def row(self, query: str, *values: object) -> Any:
        return next(iter(self.rows(query, *values)), None)

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    def change(self, statement: str, *values: object) -> int:
        """Run a statement that writes, and count the rows that it changed."""
        with self.write() as connection:
            return connection.execute(statement, _bound(values)).rowcount

    def change_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.write() as connection:
            connection.executemany(statement, rows)

    def insert(self, table: str, **columns: object) -> int:
        """Insert a row, and give its number."""
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        with self.write() as connection:
            return connection.execute(statement, _bound(columns.values())).lastrowid or 0

    def update(self, table: str, number: int, **columns: object) -> None:
        self.change(f"UPDATE {table} SET {' = ?, '.join(columns)} = ? WHERE rowid = ?", *columns.values(), number)

    def moment(self) -> Moment:
        row = self.row("SELECT head, digest, erasures FROM memory LEFT JOIN versions ON head = id")
        return Moment(*row) if row else Moment(None, None, 0)

    def require(self, since: Moment) -> None:
        if self.moment() != since:
            raise StaleError("Another sleep, a rollback or a forget changed the memory meanwhile. Try again.")

    def compact(self) -> None:
        """Write the file anew. Rows that moved between pages leave copies that even a secure delete misses."""
        with self.write() as connection:
            connection.commit()
            self.change("VACUUM")

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        if self._thread.connection:
            yield self._thread.connection
            return
        try:
            connection = self._open(write)
            yield connection
            if write:
                self._commit(connection)
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._damage(str(error)) from error
            path = getattr(error, "filename", None) or self.path
            cause = getattr(error, "strerror", None) or error
            raise HybridmemError(f"Cannot {'write' if write else 'read'} {path}: {cause}. {UNCHANGED}") from error
        finally:
            self._close()

    def _open(self, write: bool) -> sqlite3.Connection:
        """Begin a transaction on a database of today's format."""
        if sqlite3.sqlite_version_info < (3, 35):
            raise HybridmemError(
                f"A memory needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a newer build of Python, such as conda-forge's or uv's."
            )
        # The size is read once more, in case another process has just made the memory.
        if not self._size() and self._has_other_files() and not self._size():
            raise self._damage("it is empty or missing, beside the other files of a memory")
        if write and not self.path.exists():
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.path.touch(mode=0o600)

        connection, found = self._begin(write)
        if found == 0:
            connection = connection if write else self._connect(":memory:")
            self._migrate(self, 0)
        elif found < FORMAT:
            # Another process may get the write lock first, and do it for us.
            _, found = self._begin(write=True)
            if found < FORMAT:
                self._migrate(self, found)
                # The old marks, against which a guess could be tested, must not linger in the file.
                self.compact()
            connection, _ = self._begin(write)
        self.rows(f"PRAGMA query_only = {not write}")
        return connection

    def _begin(self, write: bool) -> tuple[sqlite3.Connection, int]:
        """Connect anew, and give the file's format. Files are removed on its word, so it must be whole and recent."""
        if not self.path.exists():
            return self._connect(":memory:"), 0
        # Read first, since it is written last.
        counted = self._counted()
        connection = self._connect(self.path)
        self.rows("BEGIN IMMEDIATE" if write else "BEGIN")
        found = self.value("PRAGMA user_version")
        if found > FORMAT:
            raise InputError(f"{self.path} has format {found}, and this release reads {FORMAT}. Upgrade hybridmem.")
        if self._size() % self.value("PRAGMA page_size") or (found == 0 and self._size()):
            raise self._damage("it is cut short, or is not a memory's database")
        writes = self.value("SELECT writes FROM store") if found > 1 else 0
        # Once more, in case the first reading met a write half way.
        if writes < counted and writes < self._counted():
            raise self._damage(
                "it is older than the files beside it",
                f"Restore the newer one. Or remove {self._count} to go on from this one, which loses "
                "what was learned since, and brings back what was forgotten since.",
            )
        return connection, found

    def _connect(self, path: Path | str) -> sqlite3.Connection:
        self._close()
        self._thread.connection = sqlite3.connect(path, 60, sqlite3.PARSE_COLNAMES, isolation_level=None)
        self._thread.connection.executescript(_PRAGMAS)
        return self._thread.connection

    def _close(self) -> None:
        if self._thread.connection:
            self._thread.connection.close()
            self._thread.connection = None

    def _commit(self, connection: sqlite3.Connection) -> None:
        if not (connection.in_transaction and connection.total_changes):
            connection.commit()
            return
        writes = self.value("UPDATE store SET writes = writes + 1 RETURNING writes")
        connection.commit()
        # A count that lags does no harm, so it is neither flushed nor allowed to fail a write that has been made.
        with suppress(OSError), os.fdopen(os.open(self._count, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%020d" % writes)

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _counted(self) -> int:
        with suppress(OSError, ValueError):
            return int(self._count.read_bytes())
        return 0

    def _has_other_files(self) -> bool:
        return self._counted() > 0 or any(own_files(self.folder / part) for part in ("adapters", "traces", "sessions"))

    def _damage(self, cause: str, remedy: str = _RESTORE) -> HybridmemError:
        return HybridmemError(f"{self.path} is damaged: {cause}. Nothing was changed. {remedy}")


def own_files(part: Path) -> list[Path]:
    """List the files in one of a memory's folders that are named as it names them."""
    return [path for path in part.glob("*") if _OWN_FILE.fullmatch(path.name)]


def _bound(values: Iterable[object]) -> list[object]:
    return [to_json(value) if isinstance(value, list | tuple | dict) else value for value in values]


def to_json(value: Any) -> str:
    return json.dumps(value, default=asdict, ensure_ascii=False)


def now() -> str:
    return timestamp(datetime.now(UTC))
