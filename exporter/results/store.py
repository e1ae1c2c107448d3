"""Every run ever pushed, in one SQLite file. Not thread-safe: one thread owns a Store."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from exporter.results.record import Case, Document, Record

FILE_NAME = "runs.sqlite3"
FILTERS = (*Case._fields, "status", "group_id")
EARLIER_RUNS = 5

_LOCK_WAIT_SECONDS = 2.0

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
    """,
)
_CASE_COLUMNS = 'hostname, kind, subject, "case", variant'
_IS_CASE = f"({_CASE_COLUMNS}) = (?, ?, ?, ?, ?)"
_NEWEST_FIRST = "ORDER BY ended_at DESC, arrival DESC"

_decode_record = msgspec.json.Decoder(Record).decode


class StoreError(Exception):
    """The store cannot be used now. Nothing was changed."""


class CaseHistory(NamedTuple):
    last: Record
    ok: list[Record]  # the latest ok run, then a few before it


class Store:
    """Opens its file when first used, and again after any failure."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None

    def put(self, document: Document) -> Case | None:
        """On disk when this returns. Gives the case of the run that it replaced, if any."""
        record = document.record
        with self._transaction(write=True) as db:
            replaced = _remove(db, record.run_id)
            state = (record.status, record.group_id or "", record.ended_at.timestamp(), time.time())
            arrival = db.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (record.run_id, *record.case_key, *state, document.json),
            ).lastrowid
            db.execute("REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?)", (*record.case_key, arrival))
        return replaced

    def delete(self, run_id: str) -> Case | None:
        """Gives the case of the deleted run, or None if there was no such run."""
        with self._transaction(write=True) as db:
            return _remove(db, run_id)

    def try_writing(self) -> None:
        """Raises StoreError unless a write would work now. Changes nothing."""
        with self._transaction(write=True) as db:
            db.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")

    def get(self, run_id: str) -> bytes | None:
        with self._transaction() as db:
            row = db.execute("SELECT document FROM runs WHERE run_id = ?", (run_id,)).fetchone()
        return row[0] if row else None

    def page(self, filters: Mapping[str, str], limit: int, offset: int) -> tuple[list[bytes], int]:
        """Matching runs, the last to end first, and how many match in all."""
        names = [name for name in FILTERS if name in filters]
        matching = "FROM runs WHERE " + " AND ".join(["1", *(f'"{name}" = ?' for name in names)])
        values = [filters[name] for name in names]
        with self._transaction() as db:
            total = db.execute(f"SELECT count(*) {matching}", values).fetchone()[0]
            query = f"SELECT document {matching} {_NEWEST_FIRST} LIMIT ? OFFSET ?"
            return [row[0] for row in db.execute(query, (*values, limit, offset))], total

    def latest_run_ids(self, limit: int) -> tuple[list[str], int]:
        """The runs received last, and the number of runs."""
        with self._transaction() as db:
            rows = db.execute("SELECT run_id FROM runs ORDER BY arrival DESC LIMIT ?", (limit,))
            return [row[0] for row in rows], db.execute("SELECT count(*) FROM runs").fetchone()[0]

    def summary(self, run_id: str) -> Record:
        with self._transaction() as db:
            row = db.execute("SELECT document FROM runs WHERE run_id = ?", (run_id,)).fetchone()
            return _read_summary(row[0] if row else b"")

    def latest_cases(self, limit: int) -> tuple[list[Case], int]:
        """The cases that last received a run, and the number of cases."""
        with self._transaction() as db:
            query = f"SELECT {_CASE_COLUMNS} FROM cases ORDER BY arrival DESC LIMIT ?"
            cases = [Case(*row) for row in db.execute(query, (limit,))]
            return cases, db.execute("SELECT count(*) FROM cases").fetchone()[0]

    def history(self, case: Case) -> CaseHistory:
        runs = f"SELECT document FROM runs WHERE {_IS_CASE}"
        with self._transaction() as db:
            last = db.execute(f"{runs} {_NEWEST_FIRST} LIMIT 1", case).fetchone()
            query = f"{runs} AND status = 'ok' {_NEWEST_FIRST} LIMIT {1 + EARLIER_RUNS}"
            ok = [_read_summary(row[0]) for row in db.execute(query, case)]
            return CaseHistory(_read_summary(last[0]), ok)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            db = self._connection or self._open()
            with db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except (sqlite3.Error, OSError, msgspec.DecodeError, StoreError) as error:
            self.close()
            raise StoreError(f"{self.path}: {error}") from error

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = db = sqlite3.connect(self.path, _LOCK_WAIT_SECONDS, isolation_level=None)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(_MIGRATIONS):
            raise StoreError("a newer rigscope wrote it")
        if version == 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError("it is another program's database")
        # No WAL: it would go on acknowledging pushes after the file was deleted or damaged.
        db.execute("PRAGMA synchronous = EXTRA")  # an acknowledged push survives a power cut too
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
        return db


def _remove(db: sqlite3.Connection, run_id: str) -> Case | None:
    row = db.execute(f"SELECT {_CASE_COLUMNS} FROM runs WHERE run_id = ?", (run_id,)).fetchone()
    if row is None:
        return None
    db.execute("DELETE FROM runs WHERE run_id = ?", (run_id,))
    if not db.execute(f"SELECT 1 FROM runs WHERE {_IS_CASE}", row).fetchone():
        db.execute(f"DELETE FROM cases WHERE {_IS_CASE}", row)
    return Case(*row)


def _read_summary(document: bytes) -> Record:
    """The record without its bulky parts, which no series needs."""
    record = _decode_record(document)
    return msgspec.structs.replace(record, params=None, tags=None, inventory=None, telemetry=None)
