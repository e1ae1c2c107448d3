"""Finds reasons why an older run could be mistaken for the latest run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rigscope_exporter.records.record import Record

_CLOCK_SKEW = timedelta(hours=1)
_TIME_IN_ID = re.compile(r"\d{8}T\d{6}")


def is_in_future(record: Record) -> bool:
    return record.ended_at > datetime.now(UTC) + _CLOCK_SKEW


def doubts_about_latest(
    future: Iterable[Record], unreadable: Iterable[Path], judged: Sequence[Record]
) -> Iterator[str]:
    """`unreadable` are run folders and files. They matter if they are newer than a judged run."""
    for record in future:
        yield (
            f"Run {record.run_id} is dated {record.ended_at:%Y-%m-%d %H:%M}, in the future, so the "
            f"order of the runs is unknown. Fix the clock of {record.hostname}, and delete the run "
            "or leave it out with --until."
        )
    for path in unreadable:
        if path.is_file() or any(_is_later(path.name, record) for record in judged):
            yield (
                f"{path} may be the latest run, but it is damaged, was killed or is still running. "
                "Run the benchmark again, or delete it."
            )


def _is_later(run_id: str, record: Record) -> bool:
    """A run with no record has only its id, which begins with its start time."""
    if _TIME_IN_ID.match(run_id) and not _TIME_IN_ID.match(record.run_id):
        return run_id > f"{record.started_at.astimezone(UTC):%Y%m%dT%H%M%S}"
    return run_id > record.run_id
