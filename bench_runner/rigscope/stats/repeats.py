"""Summarises repeated measurements."""

import math
import statistics
from collections.abc import Sequence

from rigscope_exporter.records.record import Stat

CONFIDENCE = 0.95

# Student's t for up to seven values, so that most commands need not import SciPy (0.3 s).
_USUAL_T: dict[float, float] = dict(
    enumerate(
        (12.7062047362, 4.3026527297, 3.1824463053, 2.7764451052, 2.5705818356, 2.4469118511), 1
    )
)


def student_t(degrees_of_freedom: float, confidence: float = CONFIDENCE) -> float:
    """The half-width of a two-sided confidence interval, in standard errors."""
    if confidence == CONFIDENCE and degrees_of_freedom in _USUAL_T:
        return _USUAL_T[degrees_of_freedom]
    from scipy.special import stdtrit  # noqa: PLC0415

    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def summarise(values: Sequence[float]) -> Stat:
    """The mean, the spread, and Student's interval for the mean. One value has no spread."""
    count, mean = len(values), statistics.mean(values)
    if count == 1:
        return Stat(mean, n=1)
    stdev = statistics.stdev(values)
    margin = student_t(count - 1) * stdev / math.sqrt(count)
    floor = 0.0 if min(values) >= 0 else -math.inf  # a time or a rate is never negative
    return Stat(
        mean,
        n=count,
        min=min(values),
        max=max(values),
        stdev=stdev,
        p50=statistics.median(values),
        ci_low=max(mean - margin, floor),
        ci_high=mean + margin,
    )
