"""Reads a date as people and spreadsheets write it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time

from dateutil import parser

_MOST_CHARACTERS = 80
# What the text leaves out is taken from one of these, so two readings of a partial date differ.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001 - the caller adds the zone
_TYPED_MIDNIGHT = re.compile(r"\d:\d|[T ]00|12 ?am", re.IGNORECASE)


def parse_moment(text: str) -> datetime:
    """Returns UTC, which is also the default zone. A ValueError says what is wrong."""
    moment = _parse(text)
    return _in_utc(moment.replace(tzinfo=moment.tzinfo or UTC))


def parse_local_moment(text: str, default_time: time) -> datetime:
    """The same, but the default zone is the local one, and a bare date gets `default_time`."""
    moment = _parse(text)
    if moment.time() == time.min and not _TYPED_MIDNIGHT.search(text):
        moment = datetime.combine(moment, default_time, moment.tzinfo)
    return _in_utc(moment)


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"must be a date like 2026-09-01 09:00:00, not {moment}") from None


def _parse(text: str) -> datetime:
    text = text.strip()
    with suppress(ValueError):  # a hundred times quicker than dateutil
        return datetime.fromisoformat(text)
    try:
        first, second = _readings(text)
        is_ambiguous = first != second or str(first.year) not in text
    except (ValueError, ArithmeticError):
        raise ValueError(f"must be a date like 2026-09-01 09:00:00, not {text!r:.40}") from None
    if is_ambiguous:
        raise ValueError(f"{text!r:.40} is ambiguous; write it like 2026-09-01 09:00:00")
    return first


def _readings(text: str) -> list[datetime]:
    """Reads the text twice: month first and day first, if both orders are used for its form."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(text)
    days_first = (False, True)
    if re.search(r"(?<![\d:+-])\d{4}(?:[-/. ]\d\d?[-/. ]\d|\d{4})", text):
        days_first = (False, False)
    elif re.search(r"\b\d\d?\.\d\d?\.\d{4}", text):
        days_first = (True, True)
    # dateutil takes GMT+2 for two hours west, as POSIX does and people do not.
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text.upper())
    return [
        parser.parse(text, default=default, dayfirst=day_first, tzinfos=_offset_seconds)
        for default, day_first in zip(_DEFAULTS, days_first, strict=True)
    ]


def _offset_seconds(name: str | None, offset_seconds: int | None) -> int | None:
    if name and offset_seconds is None:  # CST and IST each name several zones
        raise ValueError(name)
    return offset_seconds
