"""The embedded backend: one SQLite file, which the processes of one machine may share."""

import math
import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from mpcloop.store.backend import TRIM_BLOCKS, Cell, Entry, Usage, spans
from mpcloop.store.errors import StoreError, StoreUnavailable

MEMORY = ":memory:"
BUSY_SECONDS = 5.0
SETUP = """
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 67108864;  -- or the log stays as large as the largest import
CREATE TABLE IF NOT EXISTS cells (name TEXT, key TEXT, value BLOB, PRIMARY KEY (name, key));
CREATE TABLE IF NOT EXISTS blocks (
    log TEXT, number INTEGER, records INTEGER, payload BLOB, PRIMARY KEY (log, number)
);
CREATE TABLE IF NOT EXISTS logs (
    log TEXT PRIMARY KEY,
    first INTEGER, last INTEGER, bytes INTEGER, records INTEGER, dropped INTEGER
);
"""


class SQLiteBackend:
    write_bytes = math.inf

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._file: int | None = None  # the inode that is open
        if path != MEMORY:
            _files.add(self)

    def get(self, cells: Sequence[Cell]) -> list[bytes | None]:
        with self._transaction() as db:
            return [_cell(db, cell) for cell in cells]

    def table(self, name: str) -> dict[str, bytes]:
        with self._transaction() as db:
            return dict(db.execute("SELECT key, value FROM cells WHERE name = ?", (name,)))

    def write(
        self,
        cells: dict[Cell, bytes | None],
        entries: Sequence[Entry] = (),
        expect: dict[Cell, bytes | None] | None = None,
    ) -> bool:
        # A transaction that reads first and locks later would fail at once, not wait its turn.
        with self._transaction("IMMEDIATE") as db:
            # SQLite itself would go on writing to a file that nobody can open again.
            if _inode(self._path) != self._file:
                raise OSError("the file was deleted or replaced while in use; restart mpcloop")
            if any(_cell(db, cell) != value for cell, value in (expect or {}).items()):
                return False
            for cell, value in cells.items():
                if value is None:
                    db.execute("DELETE FROM cells WHERE name = ? AND key = ?", cell)
                else:
                    db.execute("REPLACE INTO cells VALUES (?, ?, ?)", (*cell, value))
            for entry in entries:
                _append(db, entry)
            return True

    def blocks(self, log: str, numbers: Sequence[int]) -> list[bytes]:
        query = (
            "SELECT payload FROM blocks WHERE log = ? AND number BETWEEN ? AND ? ORDER BY number"
        )
        with self._transaction() as db:
            return [row[0] for span in spans(numbers) for row in db.execute(query, (log, *span))]

    def usage(self, log: str) -> Usage:
        with self._transaction() as db:
            return _usage(db, log)

    def now(self) -> float:
        return time.time()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @contextmanager
    def _transaction(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._db = self._db or self._connect()
                with self._db as db:
                    db.execute(f"BEGIN {mode}")
                    yield db
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreUnavailable(f"SQLite at {self._path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise StoreError(f"SQLite at {self._path}: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        if self._path != MEMORY:
            Path(self._path).parent.mkdir(parents=True, exist_ok=True)
            _switch_to_wal(self._path)
        db = sqlite3.connect(
            self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        db.executescript(SETUP)
        self._file = _inode(self._path)
        return db


# A child that inherits a connection thinks that it holds the parent's locks, even on a connection
# of its own, and loses what it writes once the parent closes. So none is open during a fork.
_files: weakref.WeakSet[SQLiteBackend] = weakref.WeakSet()
_forking, _held = threading.Lock(), ExitStack()


def _before_fork() -> None:
    _forking.acquire()
    for backend in list(_files):
        _held.enter_context(backend._lock)
        backend._disconnect()


def _after_fork() -> None:
    _held.close()
    _forking.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _switch_to_wal(path: str) -> None:
    """Let readers run beside a writer. The switch ignores the busy timeout, so wait here."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            with closing(sqlite3.connect(path)) as db:
                db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _cell(db: sqlite3.Connection, cell: Cell) -> bytes | None:
    row = db.execute("SELECT value FROM cells WHERE name = ? AND key = ?", cell).fetchone()
    return row[0] if row else None


def _usage(db: sqlite3.Connection, log: str) -> Usage:
    query = "SELECT first, last, bytes, records, dropped FROM logs WHERE log = ?"
    return Usage(*db.execute(query, (log,)).fetchone() or ())


def _append(db: sqlite3.Connection, entry: Entry) -> None:
    log = entry.log
    first, last, size, records, dropped = _usage(db, log)
    last, size, records = last + 1, size + len(entry.payload), records + entry.records
    furthest = min(last, first + TRIM_BLOCKS)
    while size > entry.budget and first < furthest:
        oldest = "FROM blocks WHERE log = ? AND number = ?"
        lost, freed = db.execute(
            f"SELECT records, length(payload) {oldest}", (log, first)
        ).fetchone()
        db.execute(f"DELETE {oldest}", (log, first))
        first, size, records, dropped = first + 1, size - freed, records - lost, dropped + lost
    db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", (log, last, entry.records, entry.payload))
    db.execute(
        "REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?)", (log, first, last, size, records, dropped)
    )
