"""Estimates how much two sets of runs could differ because of noise alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rigscope.stats.distributions import BLOCKS
from rigscope.stats.repeats import student_t
from rigscope_exporter.records.record import Stat

# A single run does not show the noise between runs, so this much is added to its own spread.
ASSUMED_NOISE = 0.01
_ASSUMED_TAIL_NOISE = 0.05
_UNLIMITED_DEGREES = 1e6
_SHARES_ABOVE = {"p50": 0.5, "p90": 0.1, "p95": 0.05, "p99": 0.01}


class Noise(NamedTuple):
    variance: float
    degrees: float  # of freedom


def between_runs(
    base: Sequence[float], new: Sequence[float], earlier: Sequence[float], *, is_relative: bool
) -> Noise | None:
    """Student's pooled estimate. With one run on a side, it gives a prediction interval."""
    squares, degrees = 0.0, 0
    for values in filter(None, (base, new, earlier)):
        mean = math.fsum(values) / len(values)
        scale = mean if is_relative else 1
        if scale > 0:
            deviations = [(value - mean) / scale for value in values]
            squares += sum(deviation * deviation for deviation in deviations)
            degrees += len(values) - 1
    if not degrees:
        return None
    return Noise(squares / degrees * (1 / len(base) + 1 / len(new)), degrees)


def within_runs(base: Stat, new: Stat, stat: str) -> Noise | None:
    """For one run a side, from the spread of each run's own samples, as a share of the figure."""
    if stat != "value":
        return _of_tails(base, new, stat)
    errors = [_of_mean(base), _of_mean(new), Noise(2 * ASSUMED_NOISE**2, _UNLIMITED_DEGREES)]
    known = [error for error in errors if error is not None]
    if len(known) < len(errors):
        return None
    variance = sum(error.variance for error in known)
    squares = sum(error.variance * error.variance / error.degrees for error in known)
    return Noise(variance, variance * variance / squares)  # Welch and Satterthwaite


def _of_mean(stat: Stat) -> Noise | None:
    """The interval of repeats is over their count. That of a series with a p90 is over blocks."""
    count = stat.n or BLOCKS
    degrees = (min(count, BLOCKS) if stat.p90 is not None else count) - 1
    if degrees < 1:
        return None
    if stat.ci_high is not None:
        error = (stat.ci_high - stat.value) / student_t(degrees) / stat.value
    elif stat.stdev is not None and stat.n:
        error = stat.stdev / math.sqrt(stat.n) / stat.value
    else:
        return None
    return Noise(error * error, degrees)


def _of_tails(base: Stat, new: Stat, stat: str) -> Noise | None:
    """If nothing changed, both runs have the same tail, so their two estimates of it are pooled."""
    lengths = [_tail_length(run, stat) for run in (base, new)]
    if lengths[0] is None or lengths[1] is None or not (base.n and new.n):
        return None
    above = _SHARES_ABOVE[stat]
    sampling = lengths[0] * lengths[1] * (1 - above) / above * (1 / base.n + 1 / new.n)
    return Noise(sampling + 2 * _ASSUMED_TAIL_NOISE**2, _UNLIMITED_DEGREES)


def _tail_length(run: Stat, stat: str) -> float | None:
    """The scale of an exponential tail through this percentile and the next lower one."""
    above, value = _SHARES_ABOVE.get(stat, 1), getattr(run, stat)
    for name, share in reversed(_SHARES_ABOVE.items()):
        if share > above and (lower := getattr(run, name)) is not None:
            return float(max(0, value - lower) / value / math.log(share / above))
    return None
