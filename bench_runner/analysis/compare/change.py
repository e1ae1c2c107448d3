"""One metric's change between two sets of runs, and the verdicts on many such at once."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
from scipy.special import stdtr

from bench_runner.analysis.distributions import BLOCKS
from bench_runner.analysis.statistics import CONFIDENCE, student_t
from exporter.results.record import Stat

Verdict = Literal["better", "worse", "same", "inconclusive"]

# A lone run cannot show how the next one would differ. This much is assumed beside its own spread.
UNSEEN_NOISE = 0.01
_MANY = 1e6
_LARGEST_LOG = 50


class Change(msgspec.Struct, kw_only=True):
    metric: str
    stat: str = "value"
    better: Literal["higher", "lower"] | None
    base: float
    new: float
    change: float | None = None  # -0.1 is 10% lower; unknown from a base of zero
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None  # before allowing for the other metrics
    gap: float | None = None  # between the sides' nearest runs, where that says anything
    verdict: Verdict = "inconclusive"
    is_suspect: bool = False  # inconclusive, though it looks worse by the threshold or more

    @property
    def has_worsened(self) -> bool:
        return (
            bool(self.better)
            and self.new != self.base
            and (self.new > self.base) != (self.better == "higher")
        )


class _Error(NamedTuple):
    variance: float
    degrees: float


def measure_change(blank: Change, base: Sequence[Stat], new: Sequence[Stat]) -> Change:
    """Fills in `blank`, which has the runs' means. Noise is taken to scale with the figure."""
    is_relative = blank.base > 0 and blank.new > 0
    scales = (blank.base, blank.new) if is_relative else (1.0, 1.0)
    difference = (
        math.log(blank.new) - math.log(blank.base) if is_relative else blank.new - blank.base
    )
    found = msgspec.structs.replace(
        blank, change=(blank.new - blank.base) / abs(blank.base) if blank.base else None
    )
    error = _error((base, new), scales, blank.stat)
    if error is None or min(len(base), len(new)) > 1:
        lower, higher = sorted(
            ([getattr(run, blank.stat) for run in side] for side in (base, new)), key=min
        )
        found.gap = max(0, min(higher) - max(lower))
    if error is None:
        return found
    if standard_error := math.sqrt(error.variance):
        found.p_value = 2 * float(stdtr(error.degrees, -abs(difference) / standard_error))
    else:
        found.p_value = 0.0 if difference else 1.0
    margin = student_t(error.degrees) * standard_error
    ends = (difference - margin, difference + margin)
    if is_relative:
        found.ci_low, found.ci_high = (math.expm1(min(end, _LARGEST_LOG)) for end in ends)
    elif blank.base:
        found.ci_low, found.ci_high = (end / abs(blank.base) for end in ends)
    return found


def judge(changes: Sequence[Change], threshold: float) -> None:
    """Holm's method keeps the chance of any false alarm among them all within 5%."""
    # Figures in proportion, as tokens and requests a second often are, make one and the same test.
    # One that never moves, such as no failures, makes none.
    tests = sorted({_rounded(c.p_value) for c in changes if c.p_value is not None} - {1})
    limits = ((p, (1 - CONFIDENCE) / (len(tests) - rank)) for rank, p in enumerate(tests))
    significant = {p for p, _ in itertools.takewhile(lambda test: test[0] <= test[1], limits)}
    for found in changes:
        is_large = found.change is None or abs(found.change) >= threshold
        is_proven = found.p_value is not None and _rounded(found.p_value) in significant
        if is_proven and is_large and found.better and found.new != found.base:
            found.verdict = "worse" if found.has_worsened else "better"
        elif _is_within(found, threshold):
            found.verdict = "same"
        elif is_large and found.has_worsened:
            is_clear = found.p_value is not None and found.p_value <= 1 - CONFIDENCE
            found.is_suspect = is_clear or (found.gap or 0) > threshold * abs(found.base)


def _rounded(p_value: float) -> float:
    return float(f"{p_value:.8g}")


def _is_within(found: Change, threshold: float) -> bool:
    if found.ci_low is None or found.ci_high is None:
        return found.base == found.new
    return -threshold <= found.ci_low <= found.ci_high <= threshold


def _error(
    sides: tuple[Sequence[Stat], ...], scales: tuple[float, ...], stat: str
) -> _Error | None:
    counts = [len(runs) for runs in sides]
    if max(counts) == 1:
        within = [_within_run(runs[0], scale) for runs, scale in zip(sides, scales, strict=True)]
        if stat != "value" or None in within:
            return None
        return _combined([*filter(None, within), _Error(2 * UNSEEN_NOISE**2, _MANY)])
    spreads = [
        _Error(statistics.variance([getattr(run, stat) / scale for run in runs]), len(runs) - 1)
        for runs, scale in zip(sides, scales, strict=True)
        if len(runs) > 1
    ]
    if len(spreads) == 1:  # a prediction interval: would the lone run pass for one of the many?
        return _Error(spreads[0].variance * (1 + 1 / max(counts)), spreads[0].degrees)
    parts = [_Error(spread.variance / (spread.degrees + 1), spread.degrees) for spread in spreads]
    # With equal numbers Student's test holds even for unequal noise, and sees more than Welch's.
    welch = _combined(parts)
    return welch._replace(degrees=sum(counts) - 2) if counts[0] == counts[1] else welch


def _combined(parts: Sequence[_Error]) -> _Error:
    variance = sum(part.variance for part in parts)
    squares = sum(part.variance * part.variance / part.degrees for part in parts)
    return _Error(variance, variance * variance / squares if squares else _MANY)


def _within_run(stat: Stat, scale: float) -> _Error | None:
    """Repeats have their own count. A long series, which has a p90, has an interval over blocks."""
    count = stat.n or BLOCKS
    degrees = (min(count, BLOCKS) if stat.p90 is not None else count) - 1
    if degrees < 1:
        return None
    if stat.ci_high is not None:
        error = (stat.ci_high - stat.value) / student_t(degrees) / scale
    elif stat.stdev is not None and stat.n:
        error = stat.stdev / math.sqrt(stat.n) / scale
    else:
        return None
    return _Error(error * error, degrees)
