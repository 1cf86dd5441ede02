"""A project's SQLite database. Every table maps a key to a JSON value, with a checksum.

SQLite notices a broken page but not a changed byte, hence the checksums. The rollback journal is
kept, because WAL does not work on NFS. Each transaction opens its own connection.
"""

import contextlib
import errno
import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from nextspan.core import Json, NextspanError, files

TABLES = ("records", "tasks", "departed", "predictions", "aggregated", "held_out", "backlog")
# The rows of `records`, of which a missing one is damage. Label Studio cannot give these back, so
# each also has a copy in a file.
BACKED_UP = ("project", "owner", "sample", "terms", "rulings")
RECORDS = (
    *BACKED_UP,
    "round",
    "sync",
    "tasks",
    "predictions",
    "held_out",
    "positive_set",
    "review",
    "queue_preview",
    "download",
    "imports",
    "asked_draws",
    "stronger",
    "long_text",
    "llm_plan",
    "prefilled",
)

LARGEST_FORMAT = 100  # a larger number is damage
_COLUMNS = "revision INTEGER PRIMARY KEY AUTOINCREMENT, key UNIQUE, checksum INTEGER, value TEXT"
_open = threading.local()  # by a database's path, the connection of this thread's transaction


class DamagedDatabaseError(NextspanError):
    pass


class BusyDatabaseError(NextspanError):
    pass


class Database:
    def __init__(self, path: Path):
        self.path = path
        self.backup = path.with_name("backup")
        self.damage_flag = path.with_name("is-damaged")

    def read(self, name: str, wait: float = 120) -> Json:
        """One of the `RECORDS`; empty if it was never written."""
        with self.transaction(wait=wait):
            for _, _, value in self.select("records", "key = ?", name):
                return json.loads(value)
            raise self.damaged(f"it lacks the record {name!r}")

    def write(self, name: str, value: Mapping[str, Any]) -> None:
        with self.transaction(write=True):
            if self.update("records", {name: value}) and name in BACKED_UP:
                files.write_json(self.backup / f"{name}.json", value)

    def rows(self, table: str) -> dict[Any, Any]:
        return {key: json.loads(value) for _, key, value in self.select(table, "1")}

    def select(self, table: str, where: str, *values: object) -> list[tuple[int, Any, str]]:
        """Each matching row's revision, key and JSON text."""
        with self.transaction() as connection:
            query = f"SELECT * FROM {table} WHERE {where}"
            rows = connection.execute(query, values).fetchall()
        if any(checksum != _checksum(key, value) for _, key, checksum, value in rows):
            raise self.damaged(f"a row of {table!r} has changed")
        return [(revision, key, value) for revision, key, _, value in rows]

    def update(self, table: str, changes: Mapping[Any, Any]) -> bool:
        """Write rows, and delete those whose value is `None`. Returns whether any changed."""
        texts = ((key, json.dumps(value)) for key, value in changes.items() if value is not None)
        with self.transaction(write=True) as connection:
            before = connection.total_changes
            gone = ([key] for key, value in changes.items() if value is None)
            connection.executemany(f"DELETE FROM {table} WHERE key = ?", gone)
            connection.executemany(
                f"REPLACE INTO {table} (key, checksum, value) SELECT ?1, ?2, ?3 "
                f"WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE key = ?1 AND value = ?3)",
                ((key, _checksum(key, text), text) for key, text in texts),
            )
            return connection.total_changes > before

    def replace(self, table: str, rows: Mapping[Any, Any]) -> bool:
        """Make these a table's only rows. Returns whether any changed."""
        with self.transaction(write=True) as connection:
            keys = (key for (key,) in connection.execute(f"SELECT key FROM {table}").fetchall())
            return self.update(table, dict.fromkeys(keys) | {**rows})

    def revision(self, table: str, key: str | None = None) -> int:
        """A number that grows whenever a row is written in a table, or under one key."""
        where, values = (" WHERE key = ?", [key]) if key else ("", [])
        with self.transaction() as connection:
            query = f"SELECT max(revision) FROM {table}{where}"
            return connection.execute(query, values).fetchone()[0] or 0

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False, wait: float = 120) -> Iterator[Any]:
        """Everything in the block is committed together or not at all. Inner blocks join it."""
        if connection := vars(_open).get(name := str(self.path)):
            yield connection
            return
        with self._connection(write, wait) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            vars(_open)[name] = connection
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                del vars(_open)[name]

    def vacuum(self) -> None:
        """Rewrite the file, so that none of its bytes is of a deleted row."""
        with self._connection(True, 120) as connection:
            # The copy would else go to the system's temporary folder, which may be small.
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute("VACUUM")

    def create(self, tables: Mapping[str, Mapping[Any, Any]]) -> None:
        """Put a new database with these rows in place, in one step."""
        with files.publishing(self.path) as scratch:
            with (new := Database(scratch))._errors():
                _create_tables(sqlite3.connect(scratch, isolation_level=None)).close()
            with new.transaction(write=True):
                for table, rows in tables.items():
                    new.update(table, rows)
                for name in tables.get("records", {}).keys() & BACKED_UP:
                    files.write_json(self.backup / f"{name}.json", tables["records"][name])
            files.remove(Path(f"{self.path}-journal"))

    def readable_rows(self, table: str) -> Iterable[tuple[Any, Any]]:
        """The keys and values that a damaged file still gives."""
        with contextlib.suppress(NextspanError), self.transaction() as connection:
            for _, key, checksum, value in connection.execute(f"SELECT * FROM {table}"):
                if checksum == _checksum(key, value):
                    yield key, json.loads(value)

    def damaged(self, cause: str) -> DamagedDatabaseError:
        """The error to raise. It also leaves the flag on which the next round repairs the file."""
        with contextlib.suppress(OSError):
            self.damage_flag.touch()
        return DamagedDatabaseError(
            f"{self.path} is damaged ({cause}). Your labels are safe in Label Studio, and the next "
            "round or export fetches them again."
        )

    @contextlib.contextmanager
    def _connection(self, write: bool, wait: float) -> Iterator[sqlite3.Connection]:
        with self._errors(), contextlib.closing(self._connect(write, wait)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version != files.FORMAT:
                if version < LARGEST_FORMAT:
                    files.check_format(version, self.path)
                raise self.damaged("it has no format version")
            yield connection

    def _connect(self, write: bool, wait: float) -> sqlite3.Connection:
        if not self.path.exists():
            if self.backup.exists() and not self.path.exists():
                raise self.damaged("the file is missing")
            if not write:
                return _create_tables(sqlite3.connect(":memory:", isolation_level=None))
            with FileLock(self.path.with_name("locks") / "database"):
                if not self.path.exists():
                    self.create({})
        existing = f"{self.path.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(existing, wait, isolation_level=None, uri=True)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        """Translate SQLite's errors. Its messages may quote a row, so only its code is shown."""
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorname", "unreadable text")
            if "BUSY" in code:
                raise BusyDatabaseError(f"Another process keeps {self.path} locked.") from None
            if code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):  # the second is how a quota shows
                raise OSError(errno.ENOSPC, code) from None
            is_denied = "READONLY" in code and not os.access(self.path, os.W_OK)
            if is_denied or any(part in code for part in ("IOERR", "CANTOPEN", "READONLY_")):
                raise OSError(errno.EIO, f"SQLite cannot use it ({code})", str(self.path)) from None
            raise self.damaged(code) from None


def _create_tables(connection: sqlite3.Connection) -> sqlite3.Connection:
    connection.executescript(
        f"PRAGMA synchronous = OFF; PRAGMA user_version = {files.FORMAT};"
        + "".join(f"CREATE TABLE {table} ({_COLUMNS});" for table in TABLES)
    )
    empty = [(name, _checksum(name, "{}"), "{}") for name in RECORDS]
    connection.executemany("INSERT INTO records (key, checksum, value) VALUES (?, ?, ?)", empty)
    return connection


def _checksum(key: object, value: object) -> int:
    return zlib.crc32(f"{key} {value}".encode())
