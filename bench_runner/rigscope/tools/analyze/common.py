"""Types and helpers that the readers of an experiment's files share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Json = dict[str, Any]

_MOST_PLACES = 5


class Warnings:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._places: dict[tuple[str, str], tuple[int, list[int]]] = {}

    def add(self, text: str) -> None:
        self._texts.append(text)

    def has_room(self, file: str, what: str) -> bool:
        """Whether another line number would be shown. Finding one can be slow."""
        return len(self._places.get((file, what), (0, []))[1]) < _MOST_PLACES

    def at(self, file: str, line: int, what: str) -> None:
        """All problems of one kind in one file become one warning."""
        count, lines = self._places.get((file, what), (0, []))
        self._places[file, what] = (count + 1, [*lines, line][:_MOST_PLACES])

    def texts(self) -> list[str]:
        placed = []
        for (file, what), (count, lines) in self._places.items():
            numbers = ", ".join(map(str, sorted(lines)))
            if count > len(lines):
                numbers += f" and {count - len(lines):,} more"
            placed.append(f"{file}, {'line' if count == 1 else 'lines'} {numbers}: {what}.")
        return list(dict.fromkeys(placed + self._texts))


def to_floats(values: Sequence[Any]) -> Floats:
    """A value that is not a number becomes NaN."""
    try:
        return np.fromiter(map(float, values), float, len(values))
    except (ValueError, TypeError):
        return np.fromiter(map(_float_or_nan, values), float, len(values))


def _float_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (ValueError, TypeError):
        return math.nan


def known(values: Floats) -> Floats:
    is_known = np.isfinite(values)
    return values if is_known.all() else values[is_known]


def zero_unknown(values: Floats) -> Floats:
    """In place, since a column may have millions of values."""
    values[np.isnan(values)] = 0
    return values
