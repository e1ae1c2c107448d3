"""The values in a plain table's cells, however the spreadsheet wrote them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from rigscope.system.dates import parse_moment

_UNKNOWN = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown"}
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_SPACING = re.compile(r"[\s'_]")
_DECIMALS_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})+")
_DECIMALS = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:([.,])\d{3})+)(?!\1)([.,])\d*(?:[eE][-+]?\d+)?")
_OTHER_MARK = {".": ",", ",": "."}


def text_of(cell: object) -> str | None:
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    return None if text.lower() in _UNKNOWN else text


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that the cells certainly use. 1,234 is ambiguous, so it adds none."""
    numbers = (_SPACING.sub("", cell) for cell in cells if isinstance(cell, str))
    return {mark for digits in numbers if (mark := _certain_mark(digits))}


def _certain_mark(digits: str) -> str | None:
    if _DECIMALS_OR_THOUSANDS.fullmatch(digits):
        return None
    if match := _THOUSANDS.fullmatch(digits):
        return _OTHER_MARK[match[1]]
    return match[2] if (match := _DECIMALS.fullmatch(digits)) else None


def number_of(cell: object, column: str, marks: set[str]) -> float | None:
    """`marks` are the decimal marks that the table uses elsewhere."""
    if (text := text_of(cell)) is None:
        return None
    digits = _SPACING.sub("", text)
    mark = _certain_mark(digits)
    if isinstance(cell, str) and (doubtful := _DECIMALS_OR_THOUSANDS.fullmatch(digits)):
        if len(known := marks or {doubtful[1]} - {","}) != 1:
            raise ValueError(
                f"{column} is ambiguous: {text!r} may have decimals or thousands. "
                "Use a decimal point, and no thousands separator"
            )
        (mark,) = known
    if mark:
        digits = digits.replace(_OTHER_MARK[mark], "").replace(mark, ".")
    with suppress(ValueError):
        if 0 <= (value := float(digits)) < math.inf:
            return value
    raise ValueError(f"{column} must be a number of zero or more, not {text!r:.40}")


def moment_of(cell: object) -> datetime:
    if (text := text_of(cell)) is None:
        return datetime.fromtimestamp(0, UTC)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        days = float(text.replace(",", "."))
        return _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(86_400 * days))
    if match := re.fullmatch(r"(\d{10})(?:\d{3})*([.,]\d*)?", text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    try:
        return parse_moment(text)
    except ValueError as error:
        raise ValueError(f"timestamp {error}") from None
