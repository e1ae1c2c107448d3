"""The log's time zone, the time window that the user asked for, and the loads in a log."""

import itertools
import math
import re
from contextlib import suppress
from datetime import UTC, datetime, time
from typing import NamedTuple

import numpy as np

from rigscope.system.dates import parse_moment
from rigscope.tools.analyze.common import Floats, known
from rigscope.tools.analyze.grammar import ENTRY, LOGGED_AT
from rigscope.tools.analyze.logs import Table
from rigscope.tools.analyze.stages import seconds_in_server
from rigscope_exporter.common.errors import UsageError

Moment = datetime | time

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


def zone_offset(table: Table) -> float | None:
    """How far the log's clock is ahead of UTC, where its lines also carry an epoch time."""
    gaps = known(table[LOGGED_AT] - _entered_at(table) - seconds_in_server(table))
    offset = (
        round(float(np.median(gaps)) / _ZONE_STEP_SECONDS) * _ZONE_STEP_SECONDS
        if len(gaps)
        else None
    )
    return offset if offset is not None and abs(offset) <= _FARTHEST_ZONE_SECONDS else None


def ended_at(table: Table, offset: float) -> Floats:
    logged = table[LOGGED_AT] - offset
    return np.where(np.isnan(logged), _entered_at(table) + seconds_in_server(table), logged)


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


def find_loads(ends: Floats, durations: Floats) -> list[Load]:
    """A load is a series of requests with no long pause in it."""
    dated = np.isfinite(ends)
    order = np.argsort((ends - durations)[dated])
    starts, busy_until = (ends - durations)[dated][order], np.maximum.accumulate(ends[dated][order])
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


def _entered_at(table: Table) -> Floats:
    entered = table.get(ENTRY, np.full(len(table[LOGGED_AT]), np.nan))
    return np.where((entered > _EARLIEST_EPOCH) & (entered < _LATEST_EPOCH), entered, np.nan)
