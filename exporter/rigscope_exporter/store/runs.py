"""Every run ever pushed."""

import sqlite3
import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from rigscope_exporter.records.record import Case, Document, Record
from rigscope_exporter.store.database import Database

FILTERS = (*Case._fields, "status", "group_id")
EARLIER_RUNS = 5

_CASE_COLUMNS = 'hostname, kind, subject, "case", variant'
_IS_CASE = f"({_CASE_COLUMNS}) = (?, ?, ?, ?, ?)"
_NEWEST_FIRST = "ORDER BY ended_at DESC, arrival DESC"

_decode_record = msgspec.json.Decoder(Record).decode


class CaseHistory(NamedTuple):
    last: Record
    ok: list[Record]  # the latest ok run, then a few before it


class Store:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def put(self, document: Document) -> Case | None:
        """Writes the run to disk. Returns the case of the run that it replaced, if any."""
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
        """Returns the case of the deleted run, or None if there was no such run."""
        with self._transaction(write=True) as db:
            return _remove(db, run_id)

    def get(self, run_id: str) -> bytes | None:
        with self._transaction() as db:
            row = db.execute("SELECT document FROM runs WHERE run_id = ?", (run_id,)).fetchone()
        return row[0] if row else None

    def page(self, filters: Mapping[str, str], limit: int, offset: int) -> tuple[list[bytes], int]:
        """One page of the matching runs, newest first, and the total number of matches."""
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
        with self._transaction() as db:
            (last,) = _latest_of_case(db, case, "1", 1)
            return CaseHistory(last, _latest_of_case(db, case, "status = 'ok'", 1 + EARLIER_RUNS))


def _latest_of_case(db: sqlite3.Connection, case: Case, condition: str, limit: int) -> list[Record]:
    """A run that is dated in the future counts from its arrival, or it would stay the latest."""
    order = "ORDER BY min(ended_at, received_at) DESC, arrival DESC"
    chosen = f"SELECT arrival FROM runs WHERE {_IS_CASE} AND {condition} {order} LIMIT {limit}"
    query = f"SELECT document FROM runs WHERE arrival IN ({chosen}) {order}"
    return [_read_summary(row[0]) for row in db.execute(query, case)]


def _remove(db: sqlite3.Connection, run_id: str) -> Case | None:
    row = db.execute(f"SELECT {_CASE_COLUMNS} FROM runs WHERE run_id = ?", (run_id,)).fetchone()
    if row is None:
        return None
    db.execute("DELETE FROM runs WHERE run_id = ?", (run_id,))
    if not db.execute(f"SELECT 1 FROM runs WHERE {_IS_CASE}", row).fetchone():
        db.execute(f"DELETE FROM cases WHERE {_IS_CASE}", row)
    return Case(*row)


def _read_summary(document: bytes) -> Record:
    """The record without its large fields, which no series needs."""
    record = _decode_record(document)
    return msgspec.structs.replace(record, params=None, tags=None, inventory=None, telemetry=None)
