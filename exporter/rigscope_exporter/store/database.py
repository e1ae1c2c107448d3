"""The store's SQLite file and its format. Not thread-safe: use it from one thread at a time."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from rigscope_exporter.common.waits import Waits

FILE_NAME = "runs.sqlite3"

_OWNER_FILE = "exporter.lock"

# One script for each format version, which the file holds as its user_version. Only ever append.
_MIGRATIONS = (
    """
    CREATE TABLE runs (
        arrival INTEGER PRIMARY KEY AUTOINCREMENT,
        run_id TEXT NOT NULL UNIQUE,
        hostname TEXT NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
        "case" TEXT NOT NULL, variant TEXT NOT NULL,
        status TEXT NOT NULL, group_id TEXT NOT NULL,
        ended_at REAL NOT NULL, received_at REAL NOT NULL,
        document BLOB NOT NULL
    );
    CREATE INDEX runs_by_case ON runs (hostname, kind, subject, "case", variant, ended_at);
    CREATE INDEX runs_by_end ON runs (ended_at);
    -- Derived from runs, so that finding the latest cases does not take longer as runs pile up.
    CREATE TABLE cases (
        hostname TEXT NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
        "case" TEXT NOT NULL, variant TEXT NOT NULL,
        arrival INTEGER NOT NULL,
        PRIMARY KEY (hostname, kind, subject, "case", variant)
    ) WITHOUT ROWID;
    CREATE INDEX cases_by_arrival ON cases (arrival);
    CREATE TABLE deployments (id TEXT PRIMARY KEY, state BLOB NOT NULL);
    """,
)


class StoreError(Exception):
    """The store cannot be used now. Nothing was changed."""


class Database:
    """Opens its file when first used, and again after any failure."""

    def __init__(self, folder: Path, lock_wait_seconds: float = Waits().store_lock_seconds) -> None:
        self._lock_wait_seconds = lock_wait_seconds
        self.path = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._claim: BinaryIO | None = None

    def try_writing(self) -> None:
        """Raises StoreError unless a write would work now. Changes nothing."""
        with self.transaction(write=True) as db:
            db.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")

    def close(self) -> None:
        self._disconnect()
        if self._claim:
            self._claim.close()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            db = self._connection or self._open()
            with db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except (sqlite3.Error, OSError, msgspec.DecodeError, StoreError) as error:
            self._disconnect()
            raise StoreError(f"{self.path}: {error}") from error

    def _claim_folder(self) -> None:
        """Only one exporter may use a store: its cache would miss what another one wrote."""
        self.close()  # the folder may have been replaced since it was claimed
        try:
            self._claim = self.path.with_name(_OWNER_FILE).open("ab")
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError("another exporter has it open, and each needs its own store") from None
        except OSError as error:
            is_read_only = error.errno in {errno.EROFS, errno.EACCES}
            if not is_read_only or os.access(self.path, os.W_OK):
                raise

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._claim_folder()
        self._connection = db = sqlite3.connect(
            self.path, self._lock_wait_seconds, isolation_level=None, check_same_thread=False
        )
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(_MIGRATIONS):
            raise StoreError("a newer rigscope wrote it")
        if version == 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError("it is another program's database")
        # No WAL: it would go on acknowledging pushes after the file was deleted or damaged.
        db.execute("PRAGMA synchronous = EXTRA")  # an acknowledged push survives a power cut too
        db.execute("PRAGMA secure_delete = ON")  # a run may be deleted because it holds a secret
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
        return db
