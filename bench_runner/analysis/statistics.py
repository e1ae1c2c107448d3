"""Summarises repeated measurements."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit

from exporter.results.record import Stat

CONFIDENCE = 0.95


def summarise(values: Sequence[float]) -> Stat:
    """The mean, the spread, and Student's interval for the mean. One value has no spread."""
    count, mean = len(values), statistics.mean(values)
    if count == 1:
        return Stat(mean, n=1)
    stdev = statistics.stdev(values)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * stdev / math.sqrt(count)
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
