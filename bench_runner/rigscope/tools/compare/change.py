"""Measures one figure's change between two sets of runs."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
from scipy.special import stdtr

from rigscope.stats.repeats import CONFIDENCE, student_t
from rigscope.tools.compare.noise import Noise, between_runs, within_runs
from rigscope_exporter.records.record import Stat

Verdict = Literal["better", "worse", "same", "inconclusive"]
Direction = Literal["higher", "lower"] | None

STALL_FACTOR = 1.4  # a run has stalled if it is this much slower than the rest of its side

_LARGEST_LOG = 50


class Figure(NamedTuple):
    metric: str
    stat: str = "value"
    better: Direction = None
    is_headline: bool = False


class Change(msgspec.Struct, kw_only=True):
    metric: str
    stat: str
    better: Direction
    is_headline: bool
    base: float
    new: float
    change: float | None = None  # -0.1 is 10% lower; unknown from a base of zero
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None  # two-sided, and before allowing for the other figures
    standard_error: float | None = None  # as a share of the figure
    degrees_of_freedom: float | None = None
    best_new: float  # the best of the new runs
    worst_base: float  # the worst of the base runs
    stalled_base_runs: int = 0  # left out of this figure
    stalled_new_runs: int = 0
    verdict: Verdict = "inconclusive"
    is_suspect: bool = False  # inconclusive, though it looks worse by the threshold or more
    detectable_change: float | None = None  # a worsening of this size would probably have failed

    @property
    def has_worsened(self) -> bool:
        return is_worse(self.new, self.base, self.better)


def is_worse(value: float, other: float, better: Direction, factor: float = 1) -> bool:
    """Whether `value` is worse than `other` by more than that factor."""
    if better is None or (factor != 1 and min(value, other) < 0):
        return False
    return value * factor < other if better == "higher" else value > other * factor


def measure_change(
    figure: Figure, base: Sequence[Stat], new: Sequence[Stat], earlier: Sequence[Stat] = ()
) -> Change:
    """`earlier` are runs from before the base. They only show how much runs vary.

    One stalled run would widen the interval until it hid any regression, so stalls are left out,
    unless the figure is significantly worse with them.
    """
    earlier = _without_stalls(figure, earlier)
    whole = _measure(figure, base, new, earlier)
    steady_base, steady_new = _without_stalls(figure, base), _without_stalls(figure, new)
    if len(steady_base) + len(steady_new) == len(base) + len(new):
        return whole
    steady = _measure(figure, steady_base, steady_new, earlier)
    steady.stalled_base_runs = len(base) - len(steady_base)
    steady.stalled_new_runs = len(new) - len(steady_new)
    is_clearer_whole = worsening_p(whole) < min(worsening_p(steady), (1 - CONFIDENCE) / 2)
    return whole if is_clearer_whole else steady


def worsening_p(change: Change) -> float:
    """The one-sided p-value for a change for the worse."""
    if change.p_value is None:
        return 1
    return change.p_value / 2 if change.has_worsened else 1 - change.p_value / 2


def _without_stalls(figure: Figure, runs: Sequence[Stat]) -> Sequence[Stat]:
    """Interference can only slow a run, so only slow runs are removed, and at most half."""
    values = [getattr(run, figure.stat) for run in runs]
    if not values or min(values) <= 0:
        return runs
    order = sorted(range(len(runs)), key=values.__getitem__, reverse=figure.better == "higher")
    for kept in range(math.ceil(len(runs) / 2), len(runs)):
        if is_worse(values[order[kept]], values[order[kept - 1]], figure.better, STALL_FACTOR):
            return [runs[place] for place in order[:kept]]
    return runs


def _measure(
    figure: Figure, base: Sequence[Stat], new: Sequence[Stat], earlier: Sequence[Stat]
) -> Change:
    """Noise is assumed to grow with the figure, so the test is on the logarithm of the ratio."""
    before, after, older = (
        [getattr(run, figure.stat) for run in runs] for runs in (base, new, earlier)
    )
    old, now = statistics.mean(before), statistics.mean(after)
    best, worst = (min, max) if figure.better == "lower" else (max, min)
    change = Change(
        **figure._asdict(),
        base=old,
        new=now,
        change=(now - old) / abs(old) if old else None,
        best_new=best(after),
        worst_base=worst(before),
    )
    is_relative = old > 0 and now > 0
    error = between_runs(before, after, older, is_relative=is_relative)
    if error is None and is_relative:
        error = within_runs(base[0], new[0], figure.stat)
    if error is not None:
        _add_test(change, error, is_relative=is_relative)
    return change


def _add_test(change: Change, error: Noise, *, is_relative: bool) -> None:
    old, now = change.base, change.new
    difference = math.log(now) - math.log(old) if is_relative else now - old
    standard_error = math.sqrt(error.variance)
    if standard_error:
        change.p_value = 2 * float(stdtr(error.degrees, -abs(difference) / standard_error))
    else:
        change.p_value = 0.0 if difference else 1.0
    margin = student_t(error.degrees) * standard_error
    ends = (difference - margin, difference + margin)
    if is_relative:
        change.ci_low, change.ci_high = (math.expm1(min(end, _LARGEST_LOG)) for end in ends)
        change.standard_error, change.degrees_of_freedom = standard_error, error.degrees
    elif old:
        change.ci_low, change.ci_high = (end / abs(old) for end in ends)
