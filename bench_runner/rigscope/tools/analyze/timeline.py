"""The log's time zone, the time window that the user asked for, and the loads in a log."""

import itertools
import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import partial
from typing import NamedTuple

import numpy as np

from rigscope.system.dates import parse_moment
from rigscope.tools.analyze.common import Floats, known
from rigscope.tools.analyze.grammar import ENTRY, LOGGED_AT
from rigscope.tools.analyze.stages import seconds_in_server
from rigscope.tools.analyze.table import Rows, Table
from rigscope_exporter.common.errors import UsageError

Moment = datetime | time

ENDED_AT = "#ended_at"  # a column that `add_end_times` adds

_EARLIEST_EPOCH, _LATEST_EPOCH = 1e9, 1e10
_ZONE_STEP_SECONDS, _FARTHEST_ZONE_SECONDS = 900, 14 * 3600
_LEAST_PAUSE_SECONDS, _PAUSE_IN_USUAL_GAPS = 10, 20
_DAY_SECONDS = 86_400
_ZONE = re.compile(r"Z$|UTC|GMT|\d[:T]\d[\d:.,]*\s*(?:[AP]M\s*)?[+-]\d", re.IGNORECASE)


class Span(NamedTuple):
    """In seconds since the epoch."""

    start: float = -math.inf
    end: float = math.inf


class Load(NamedTuple):
    span: Span
    requests: int


def parse_window_time(text: str) -> Moment:
    """For --since and --until. A time with no zone stays naive: it is on the log's clock."""
    text = text.strip()
    if re.fullmatch(r"\d{10}(?:\.\d*)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    if re.match(r"\d\d?:\d\d", text):
        with suppress(ValueError):
            return time.fromisoformat(f"0{text}" if text[1] == ":" else text)
    try:
        moment = parse_moment(text)
    except ValueError:
        raise ValueError("a time like '2026-09-01 09:00:00' or 09:00, or epoch seconds") from None
    return moment if _ZONE.search(text) else moment.replace(tzinfo=None)


def add_end_times(tables: Collection[Table]) -> float:
    """Returns how far the logs' clock is ahead of UTC. A log that cannot tell uses another's."""
    offsets = list(map(_zone_offset, tables))
    usual = next((offset for offset in offsets if offset is not None), 0)
    for table, own in zip(tables, offsets, strict=True):
        table[ENDED_AT] = table.for_each_row(
            partial(_ended_at, offset=usual if own is None else own)
        )
    return usual


def _zone_offset(table: Table) -> float | None:
    """It is known where the lines also carry an epoch time."""
    gaps = known(table.for_each_row(lambda r: r[LOGGED_AT] - _entered_at(r) - seconds_in_server(r)))
    if not len(gaps):
        return None
    steps = round(float(np.median(gaps, overwrite_input=True)) / _ZONE_STEP_SECONDS)
    offset = steps * _ZONE_STEP_SECONDS
    return offset if abs(offset) <= _FARTHEST_ZONE_SECONDS else None


def _ended_at(rows: Rows, offset: float) -> Floats:
    logged = rows[LOGGED_AT] - offset
    return np.where(np.isnan(logged), _entered_at(rows) + seconds_in_server(rows), logged)


def logged_span(tables: Iterable[Table]) -> Span | None:
    """From the end of the first request to the end of the last. None if no line has a time."""
    ends = (known(table[ENDED_AT]) for table in tables)
    edges = [float(edge) for own in ends if len(own) for edge in (own.min(), own.max())]
    return Span(min(edges), max(edges)) if edges else None


def asked_span(
    since: Moment | None, until: Moment | None, offset: float, first: float | None
) -> Span:
    """A time with no zone is on the log's clock. One with no date is on the log's first day."""

    def epoch(moment: Moment) -> float:
        if isinstance(moment, time):
            day = datetime.fromtimestamp((first or 0) + offset, UTC).date()
            moment = datetime.combine(day, moment)
        return (
            moment.timestamp() if moment.tzinfo else moment.replace(tzinfo=UTC).timestamp() - offset
        )

    span = Span(
        -math.inf if since is None else epoch(since), math.inf if until is None else epoch(until)
    )
    if span.end < span.start and isinstance(until, time):  # over midnight
        return Span(span.start, span.end + _DAY_SECONDS)
    if span.end < span.start:
        raise UsageError("--until is before --since. Swap them.")
    return span


def find_loads(table: Table) -> list[Load]:
    """A load is a series of requests with no long pause in it."""
    starts = known(table.for_each_row(lambda rows: rows[ENDED_AT] - seconds_in_server(rows)))
    busy_until = known(table[ENDED_AT])[np.argsort(starts)]
    np.maximum.accumulate(busy_until, out=busy_until)
    starts.sort()
    if not len(starts):
        return []
    usual_gap = np.percentile(np.diff(starts), 50, method="lower") if len(starts) > 1 else 0
    pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_IN_USUAL_GAPS * float(usual_gap))
    cuts = [0, *(np.flatnonzero(starts[1:] - busy_until[:-1] > pause) + 1).tolist(), len(starts)]
    return [
        Load(Span(float(starts[first]), float(busy_until[after - 1])), after - first)
        for first, after in itertools.pairwise(cuts)
    ]


def on_log_clock(epoch: float, offset: float) -> str:
    return f"{datetime.fromtimestamp(epoch + offset, UTC):%Y-%m-%d %H:%M:%S}"


def _entered_at(rows: Rows) -> Floats:
    entered = rows.get(ENTRY, np.full(len(rows[LOGGED_AT]), np.nan))
    return np.where((entered > _EARLIEST_EPOCH) & (entered < _LATEST_EPOCH), entered, np.nan)
