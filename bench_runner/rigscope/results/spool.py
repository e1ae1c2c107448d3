"""Any number of runs in a temporary file, so that sorting and merging them needs no memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rigscope.system.files import temporary_file_error
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record

MOST_RUNS = 1_000_000

_TABLE = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE runs (run_id TEXT PRIMARY KEY, ended_at REAL, completeness INTEGER, json BLOB);
    CREATE INDEX runs_by_end ON runs (ended_at, run_id);
"""


class Spool:
    """Holds one copy of each run: the most complete one, and of equal ones the first."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.found = 0  # with those that were left out

    def add(self, record: Record, json: bytes | None, completeness: int = 0) -> None:
        """A run with no `json` is left out, and so is every less complete copy of it."""
        query = "SELECT completeness FROM runs WHERE run_id = ?"
        other = self._database.execute(query, (record.run_id,)).fetchone()
        self.found += other is None
        if self.found > MOST_RUNS:
            raise UsageError(f"The sources hold over {MOST_RUNS:,} runs. Give fewer at a time.")
        if other is None or completeness > other[0]:
            row = (record.run_id, record.ended_at.timestamp(), completeness, json)
            self._database.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", row)

    def __len__(self) -> int:
        query = "SELECT count(*) FROM runs WHERE json IS NOT NULL"
        return int(self._database.execute(query).fetchone()[0])

    def __iter__(self) -> Iterator[bytes]:
        """Oldest first."""
        query = "SELECT json FROM runs WHERE json IS NOT NULL ORDER BY ended_at, run_id"
        return (json for (json,) in self._database.execute(query))

    def get(self, run_id: str) -> bytes | None:
        row = self._database.execute("SELECT json FROM runs WHERE run_id = ?", (run_id,)).fetchone()
        return row[0] if row else None


@contextmanager
def open_spool() -> Iterator[Spool]:
    try:
        with closing(sqlite3.connect("")) as database:  # with no name, it is a temporary file
            database.executescript(_TABLE)
            yield Spool(database)
    except sqlite3.Error as error:
        raise temporary_file_error(error) from None
