"""Reads the value of one field. In a CSV file, every value is text."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from rigscope.results.tables.cells import number_of
from rigscope.system.dates import parse_moment
from rigscope.workloads.serving.values import MOST_TOKENS
from rigscope_exporter.common.text import valid_text

UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

_EARLIEST_EPOCH_SECONDS, _LATEST_EPOCH_SECONDS = 1e9, 2.5e9  # the years 2001 and 2049
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*")
_NUMBER = re.compile(r"[-+]?[\d\s'_]*(?:[.,]\d*)?(?:[eE][-+]?\d+)?|\d{1,3}(?:[.,]\d{3})+[.,]\d+")


def parse_time_unit(text: str) -> str:
    word = text.strip().lower().replace("µ", "u")
    for unit, name in UNIT_NAMES.items():
        if word in {unit, f"{unit}ec", name, name.removesuffix("s")}:
            return unit
    raise ValueError("s, ms, us or ns")


def text_of(value: Any, part: str) -> str:
    """A list of passages is joined."""
    if isinstance(value, str):
        return value if value.isascii() else valid_text(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return valid_text("\n\n".join(value))
    raise ValueError(f"the {part} must be text. Name its field with --column {part}=NAME")


def texts_of(value: Any, part: str) -> tuple[str, ...]:
    items = structure_of(value, part)
    if not (isinstance(items, list) and items):
        raise ValueError(f"the {part} must be a list of texts")
    return tuple(text_of(i.get("text") if isinstance(i, dict) else i, part) for i in items)


def structure_of(value: Any, part: str) -> Any:
    """A list or an object, which a table holds as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except ValueError:
        raise ValueError(
            f"`{part}` must be JSON, not {value[:40]!r}. To leave it out, add --column {part}="
        ) from None


def length_of(value: Any, least: int = 1) -> int:
    length = value if type(value) is int else _whole_number(value)
    if not least <= length <= MOST_TOKENS:
        raise ValueError(f"a length must be from 1 to {MOST_TOKENS:,}, not {str(value)[:40]!r}")
    return length


def _whole_number(value: Any) -> int:
    """-1 if it is none."""
    text = str(value).strip()
    if text.isdecimal() and len(text) < 20:
        return int(text)
    if isinstance(value, str) and _THOUSANDS.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    with suppress(ValueError):
        if (number := float(re.sub(r",(0+)$", r".\1", text))).is_integer():
            return int(number)
    return -1


def sampling_number_of(value: Any, part: str) -> int | float:
    """A whole number stays whole, because the case of a run depends on how it is written."""
    with suppress(ValueError):
        number: int | float = msgspec.json.decode(str(value).replace(",", "."), type=int | float)
        return number
    raise ValueError(
        f"`{part}` must be a number, not {str(value)[:40]!r}. To leave it out, add --column {part}="
    )


def block_ids_of(value: Any) -> tuple[int, ...]:
    with suppress(msgspec.ValidationError):
        ids = msgspec.convert(structure_of(value, "hash_ids"), tuple[int, ...], strict=False)
        if not ids or (min(ids) >= 0 and max(ids) < 2**64):
            return ids
    raise ValueError("hash_ids must be a list of whole numbers")


def time_of(value: Any, part: str, decimal_marks: Iterable[str]) -> float | datetime | timedelta:
    """A number, in a unit that is not known here, or a date, or a duration."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    if isinstance(value, timedelta):
        return value
    if type(value) in {int, float}:
        number = float(value)
    elif not _NUMBER.fullmatch(text := str(value).strip()):
        try:
            return parse_moment(text)
        except ValueError as error:
            raise ValueError(f"the {part} {error}") from None
    else:
        number = _number_in(text, part, set(decimal_marks))
    if not math.isfinite(number):
        raise ValueError(f"the {part} must be a number or a date, not {str(value)[:40]!r}")
    return number


def _number_in(text: str, part: str, decimal_marks: set[str]) -> float:
    if "," not in decimal_marks:
        with suppress(ValueError):
            return float(text)
    number = number_of(text, f"the {part}", decimal_marks)
    return math.nan if number is None else number


def epoch_seconds(number: float, unit: str | None = None) -> float | None:
    """A time since 1970 shows its unit by its size. None if the number is no such time."""
    divisors = [UNITS_PER_SECOND[unit]] if unit else UNITS_PER_SECOND.values()
    for divisor in divisors:
        if _EARLIEST_EPOCH_SECONDS <= (seconds := number / divisor) < _LATEST_EPOCH_SECONDS:
            return seconds
    return None
