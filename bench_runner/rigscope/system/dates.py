"""Reads a date as people and spreadsheets write it."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

_MOST_CHARACTERS = 80
# What the text leaves out is taken from one of these, so two readings of a partial date differ.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))


def parse_moment(text: str) -> datetime:
    """In UTC, which is also the zone if none is given. A ValueError says what is wrong."""
    text = text.strip()
    with suppress(ValueError, OverflowError):  # a hundred times quicker than dateutil
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    try:
        first, second = _readings(text)
    except (ValueError, ArithmeticError):
        raise ValueError(f"must be a date like 2026-09-01 09:00:00, not {text!r:.40}") from None
    if first != second or str(first.year) not in text:
        raise ValueError(f"{text!r:.40} is ambiguous; write it like 2026-09-01 09:00:00")
    return first.astimezone(UTC)


def _readings(text: str) -> list[datetime]:
    """With the month first and with the day first, wherever both are in use."""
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


def _offset_seconds(name: str | None, offset_seconds: int | None) -> int:
    if name and offset_seconds is None:  # CST and IST each name several zones
        raise ValueError(name)
    return offset_seconds or 0
