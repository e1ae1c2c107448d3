"""How long a whole training job will take, what it will cost, and whether that is feasible."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from rigscope.stats.distributions import BLOCKS
from rigscope.stats.repeats import student_t
from rigscope_exporter.records.record import Stat

HOUR, DAY, WEEK = 3600, 86_400, 604_800
JOULES_PER_KWH = 3.6e6

# Changes in a machine's speed that are too slow to show in a measurement, by its length.
_MEASURED_SECONDS, _UNSEEN_DRIFT = (1, 10), (0.4, 0.15)


class Prices(NamedTuple):
    per_kwh: float | None = None
    per_hour: float | None = None


def project(step_seconds: Sequence[float], steps: int, before_seconds: float) -> Stat:
    """Uses the mean step time. The median would leave out pauses, which a long job has too.

    Drift does not average out as noise does, so the range is a prediction interval for one more
    block of steps, and not a confidence interval of their mean.
    """
    series = np.asarray(step_seconds, float)
    mean = float(series.mean())
    if len(series) == 1 or not mean:
        return Stat(before_seconds + steps * mean)
    blocks = [block.mean() for block in np.array_split(series, min(BLOCKS, len(series)))]
    spread = student_t(len(blocks) - 1) * float(np.std(blocks, ddof=1)) / mean
    unseen = float(np.interp(series.sum(), _MEASURED_SECONDS, _UNSEEN_DRIFT))
    factor = math.exp(math.sqrt(spread**2 * (1 + 1 / len(blocks)) + unseen**2))
    return _scaled(Stat(mean, ci_low=mean / factor, ci_high=mean * factor), steps, before_seconds)


def running_costs(seconds: Stat, watts: float | None, prices: Prices) -> dict[str, Stat]:
    """If energy has a price but was not measured, the cost is left out, since it is incomplete."""
    found = {} if watts is None else {"projected_energy_joules": _scaled(seconds, watts)}
    is_known = watts is not None or prices.per_kwh is None
    if is_known and prices != Prices():
        energy_cost = (prices.per_kwh or 0) * (watts or 0) / JOULES_PER_KWH
        each_second = (prices.per_hour or 0) / HOUR + energy_cost
        found["projected_cost"] = _scaled(seconds, each_second)
    return found


def pace(weeks: float, planned_weeks: float) -> Literal["faster", "close", "slower"]:
    if weeks < planned_weeks / 2:
        return "faster"
    return "close" if weeks < 1.5 * planned_weeks else "slower"


def verdict(
    weeks: float, feasible_weeks: float, caution_weeks: float
) -> Literal["feasible", "caution", "rent"]:
    if weeks <= feasible_weeks:
        return "feasible"
    return "caution" if weeks <= caution_weeks else "rent"


def _scaled(stat: Stat, factor: float, offset: float = 0) -> Stat:
    low, high = (None if x is None else offset + factor * x for x in (stat.ci_low, stat.ci_high))
    return Stat(offset + factor * stat.value, ci_low=low, ci_high=high)
