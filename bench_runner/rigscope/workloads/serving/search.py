"""Finds the highest load that meets the objectives: it doubles the load, then halves the gap."""

from collections.abc import Callable
from typing import NamedTuple

_PRECISION = 0.05
_LEAST_SHARE_OF_START = 1 / 16  # at a lower rate, a run would take too long


class Bounds(NamedTuple):
    met: float | None = None  # the highest load that met the objectives
    missed: float | None = None  # the lowest load that missed them


def search(start: float, most: float, meets: Callable[[float], bool], *, whole: bool) -> Bounds:
    """`whole` says that loads are whole numbers."""
    bounds, load = Bounds(), start
    least = 1 if whole else start * _LEAST_SHARE_OF_START
    while True:
        bounds = bounds._replace(met=load) if meets(load) else bounds._replace(missed=load)
        wanted = _next_load(bounds, load, least, most)
        load = int(wanted) if whole else _rounded_rate(wanted, most)
        met, missed = bounds
        if (met is not None and load <= met) or (missed is not None and load >= missed):
            return bounds


def _next_load(bounds: Bounds, load: float, least: float, most: float) -> float:
    met, missed = bounds
    if missed is None:
        return min(2 * load, most)
    if met is None:
        return max(load / 2, least)
    return (met + missed) / 2 if missed - met > _PRECISION * met else met


def _rounded_rate(rate: float, most: float) -> float:
    """To three digits, except that the highest allowed rate is tried exactly."""
    return most if rate == most else min(float(f"{rate:.3g}"), most)
