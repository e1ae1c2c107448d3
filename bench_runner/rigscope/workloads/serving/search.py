"""Finds the highest load that meets the objectives: it doubles the load, then halves the gap."""

from collections.abc import Callable
from typing import NamedTuple

_PRECISION = 0.05
_LEAST_SHARE_OF_START = 1 / 16  # of a rate, below which a run would take too long


class Bounds(NamedTuple):
    met: float | None = None  # the highest load that met them
    missed: float | None = None  # the lowest that did not


def search(start: float, most: float, meets: Callable[[float], bool], *, whole: bool) -> Bounds:
    bounds, load = Bounds(), start
    least = 1 if whole else start * _LEAST_SHARE_OF_START
    while True:
        bounds = bounds._replace(**{"met" if meets(load) else "missed": load})
        met, missed = bounds
        if missed is None:
            following = min(2 * load, most)
        elif met is None:
            following = max(load / 2, least)
        else:
            following = (met + missed) / 2 if missed - met > _PRECISION * met else met
        load = int(following) if whole else float(f"{following:.3g}")
        load = load if whole or (load < most != following) else most
        if (met is not None and load <= met) or (missed is not None and load >= missed):
            return bounds
