"""Judges all the changes of a comparison together, to limit the rate of false alarms."""

import math
from collections.abc import Sequence

from rigscope.stats.repeats import CONFIDENCE, student_t
from rigscope.tools.compare.change import Change, is_worse, worsening_p

# A few runs cannot prove even a halving. So a headline figure is also worse when every new run is
# worse than every base run by this factor, or by the smaller one if there is no test at all.
FAR_FACTOR, FAR_FACTOR_UNTESTED = 1.5, 1.25

_FALSE_ALARMS = (1 - CONFIDENCE) / 2  # in each direction
_POWER = 0.8  # the chance of seeing a change that is called detectable


def judge(changes: Sequence[Change], threshold: float) -> None:
    """Sets each change's verdict. `threshold` is the smallest change that matters."""
    # A figure that never moves, such as a count of no failures, does not count as a test.
    tested = [c for c in changes if c.better and c.p_value is not None and not _is_constant(c)]
    worse_limit = _significance_limit([worsening_p(change) for change in tested])
    better_limit = _significance_limit([1 - worsening_p(change) for change in tested])
    for change in changes:
        is_large = change.change is None or abs(change.change) >= threshold
        p_value = worsening_p(change)
        if is_large and change.has_worsened and (p_value <= worse_limit or _is_far_worse(change)):
            change.verdict = "worse"
        elif (
            is_large and change.better and change.new != change.base and 1 - p_value <= better_limit
        ):
            change.verdict = "better"
        elif _is_within(change, threshold) and not change.stalled_new_runs:
            change.verdict = "same"
        elif is_large and change.has_worsened:
            change.is_suspect = p_value <= _FALSE_ALARMS or _is_all_worse(change, 1 + threshold)
        change.detectable_change = _detectable(change, max(1, len(tested)), threshold)


def _significance_limit(p_values: Sequence[float]) -> float:
    """The Benjamini-Hochberg limit, which is less strict when many figures change together.

    If nothing changed, the chance that any p-value is within the limit is `_FALSE_ALARMS` at most.
    """
    ranked = enumerate(sorted(p_values), 1)
    return max((p for rank, p in ranked if p <= _FALSE_ALARMS * rank / len(p_values)), default=-1)


def _is_constant(change: Change) -> bool:
    return change.base == change.new and not change.standard_error


def _is_within(change: Change, threshold: float) -> bool:
    if change.ci_low is None or change.ci_high is None:
        return change.base == change.new
    return -threshold <= change.ci_low <= change.ci_high <= threshold


def _is_all_worse(change: Change, factor: float) -> bool:
    return is_worse(change.best_new, change.worst_base, change.better, factor)


def _far_factor(change: Change) -> float:
    return FAR_FACTOR_UNTESTED if change.p_value is None else FAR_FACTOR


def _is_far_worse(change: Change) -> bool:
    has_begun_to_fail = change.metric == "requests_failed" and not change.base
    return (change.is_headline or has_begun_to_fail) and _is_all_worse(change, _far_factor(change))


def _detectable(change: Change, tests: int, threshold: float) -> float | None:
    """The size of a worsening of this figure alone that would fail four times in five."""
    if not change.better or min(change.base, change.new, change.best_new, change.worst_base) <= 0:
        return None
    logs = []
    error, degrees = change.standard_error, change.degrees_of_freedom
    margin = student_t(degrees, 2 * _POWER - 1) * error if error and degrees else 0
    if error is not None and degrees:
        logs.append(student_t(degrees, 1 - 2 * _FALSE_ALARMS / tests) * error + margin)
    if change.is_headline:
        overlap = math.log(change.worst_base / change.base * change.new / change.best_new)
        logs.append(math.log(_far_factor(change)) + abs(overlap) + margin)
    if not logs:
        return None
    sign = -1 if change.better == "higher" else 1
    return max(threshold, abs(math.expm1(sign * min(*logs, 50))))
