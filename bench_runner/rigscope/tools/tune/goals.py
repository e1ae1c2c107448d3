"""The metric that a tuning is after, and its value in a trial's runs."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from rigscope.findings import missed_gates
from rigscope.results.facts import figure_of
from rigscope.results.views import params_of
from rigscope.run.cost import COST
from rigscope.system.errors import RunFailedError
from rigscope.tools.suite.nodes import Value
from rigscope.tools.tune.space import Goal
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import did_you_mean
from rigscope_exporter.records.catalogue import CATALOGUE
from rigscope_exporter.records.record import Record

DIRECTIONS: dict[str, Literal["higher", "lower"]] = {
    "maximize": "higher",
    "minimize": "lower",
    "maximise": "higher",
    "minimise": "lower",
}

_STREAMS, _RATE = "max_concurrency_meeting_slo", "max_requests_per_second_meeting_slo"
_METRIC_AND_STAT = re.compile(r"(.*?)(?:[:._ ]+(p50|p90|p95|p99)|[:. ]+(min|max|mean|value))?")
_NEEDED_OPTIONS = {  # any one of them
    "goodput_requests_per_second": ("slo",),
    "slo_attainment_ratio": ("slo",),
    COST: ("price-per-hour", "price-per-kwh"),
    _STREAMS: ("find-max",),
    _RATE: ("find-max",),
}


class MissingMetricError(RunFailedError):
    """The run went well, but it has no figure for the goal."""


def read_goal(top: Mapping[str, Value], load: Mapping[str, str], threshold: float) -> Goal:
    """`load` has the options of the runs, by their flags."""
    given = [word for word in DIRECTIONS if word in top]
    if not given:
        return Goal(_usual_metric(load), "value", "higher", threshold)
    place = top[given[-1]]
    if len(given) > 1:
        raise place.error("give only one of `maximize` and `minimize`.")
    match = _METRIC_AND_STAT.fullmatch(" ".join(place.text().lower().split())[:200])
    metric, percentile, other = match.groups() if match else ("", None, None)
    if metric not in CATALOGUE:
        longer = [name for name in CATALOGUE if name.startswith(metric)]
        hint = f" Did you mean {longer[0]}?" if longer else did_you_mean(metric, CATALOGUE)
        raise place.error(f"there is no metric {metric!r}.{hint or ' See docs/metrics.md.'}")
    if (needed := _NEEDED_OPTIONS.get(metric)) and not any(flag in load for flag in needed):
        raise place.error(f"{metric} needs {' or '.join(needed)} among the options of the load.")
    stat = percentile or (other if other in {"min", "max"} else "value")
    return Goal(metric, stat, DIRECTIONS[given[0]], threshold)


def _usual_metric(load: Mapping[str, str]) -> str:
    with suppress(ValueError):  # the check of the load reports it
        if values.switch(load.get("find-max", "false")):
            return _RATE if "rate" in load else _STREAMS
    if "slo" in load:
        return "goodput_requests_per_second"
    is_batch = load.get("endpoint") in {"embeddings", "rerank"}
    return "inputs_per_second" if is_batch else "output_tokens_per_second"


def deciding_run(judged: Sequence[Record], records: Sequence[Record]) -> Record:
    """The run that a trial is judged by: the only one, or the answer of a search."""
    return (judged or records)[-1]


def value_of(record: Record, goal: Goal, *, is_judged: bool) -> float:
    """Raises RunFailedError with the reason why the setting is out."""
    if not is_judged:  # no load of a search met the objectives
        if goal.better == "higher":
            return 0
        raise RunFailedError("No load met the objectives.")
    if record.status != "ok":
        raise RunFailedError(record.error or "The run failed.")
    if missed := missed_gates(record):
        raise RunFailedError(f"It missed a gate. {missed[0]}")
    if (value := figure_of(record, goal.metric, goal.stat)) is not None:
        return value
    name = goal.metric if goal.stat == "value" else f"{goal.stat} of {goal.metric}"
    if reason := params_of(record).withheld.get(goal.metric):
        raise RunFailedError(f"It has no {name}. {reason}")
    raise MissingMetricError(f"The run has no {name}.")
