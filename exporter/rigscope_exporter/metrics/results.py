"""The series made from stored runs."""

import math
import textwrap
from collections.abc import Iterator

from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.metrics.render import Group
from rigscope_exporter.probes.readings import Metric, Sample
from rigscope_exporter.records import catalogue
from rigscope_exporter.records.limit import limit_of
from rigscope_exporter.records.record import Case, Record, Stat
from rigscope_exporter.store.runs import EARLIER_RUNS, CaseHistory

_CASE = Case._fields
_BENCH = "bench_"
_STATS = tuple(name for name in Stat.__struct_fields__ if name != "n")
_MOST_MESSAGES = 20
_GAIN = "the low and high factor by which the first advice should raise the speed."

# fmt: off
RESULT_METRICS = (
    Metric("case_timestamp_seconds", "When the case's latest ok run ended.", _CASE),
    Metric("case_last_ok", "1 if the case's last run was ok, else 0.", _CASE),
    Metric("case_change_ratio",
           f"Change of the latest ok run against the median of the {EARLIER_RUNS} before it: "
           "-0.1 is 10% lower.", (*_CASE, "metric")),
    Metric("case_source_info", "How a result of the latest ok run was obtained.",
           (*_CASE, "metric", "source")),
    Metric("case_limit_info", "What limited the speed of the latest ok run, and the first advice.",
           (*_CASE, "resource", "change")),
    Metric("case_limit_gain_ratio", f"For the latest ok run: {_GAIN}", (*_CASE, "bound")),
    Metric("run_info", "The run's case and status.", ("run_id", *_CASE, "status", "group_id")),
    Metric("run_start_timestamp_seconds", "When the run started.", ("run_id",)),
    Metric("run_end_timestamp_seconds", "When the run ended.", ("run_id",)),
    Metric("run_value", "One result of the run.", ("run_id", "metric", "stat")),
    Metric("run_finding", "One finding of the run.", ("run_id", "code", "severity")),
    Metric("run_finding_info",
           f"What a finding says, for up to {_MOST_MESSAGES} findings of the run.",
           ("run_id", "code", "severity", "message")),
    Metric("run_limit_info", "What limited the run's speed, and the first advice.",
           ("run_id", "resource", "change")),
    Metric("run_limit_gain_ratio", f"For the run: {_GAIN}", ("run_id", "bound")),
    Metric("run_node", "A machine that the run measured.", ("run_id", "hostname")),
    Metric("store_runs", "Runs in the store."),
    Metric("store_omitted_runs", "Stored runs that have no series, because of the run limit."),
    Metric("store_omitted_cases", "Stored cases that have no series, because of the case limit."),
)
# fmt: on
_BY_NAME = {metric.name: metric for metric in RESULT_METRICS}


def describe_result_series(name: str) -> Metric:
    if name.startswith(_BENCH):
        return Metric(name, catalogue.describe(name.removeprefix(_BENCH)).help, (*_CASE, "stat"))
    return _BY_NAME[name]


def case_series(case: Case, history: CaseHistory) -> Group:
    return case._asdict(), list(_case_samples(history))


def run_series(record: Record) -> Group:
    return {"run_id": record.run_id}, list(_run_samples(record))


def count_series(stored_runs: int, omitted_runs: int, omitted_cases: int) -> Group:
    return {}, [
        Sample("store_runs", stored_runs),
        Sample("store_omitted_runs", omitted_runs),
        Sample("store_omitted_cases", omitted_cases),
    ]


def _case_samples(history: CaseHistory) -> Iterator[Sample]:
    yield Sample("case_last_ok", int(history.last.status == "ok"))
    if not history.ok:
        return
    latest, *earlier = history.ok
    yield Sample("case_timestamp_seconds", latest.ended_at.timestamp())
    yield from _limit_samples("case", latest)
    for metric, stat in latest.metrics.items():
        for name, value in _figures(stat):
            yield Sample(_BENCH + metric, value, {"stat": name})
        before = [run.metrics[metric].value for run in earlier if metric in run.metrics]
        if (change := _change(stat.value, before)) is not None:
            yield Sample("case_change_ratio", change, {"metric": metric})
        if source := (latest.sources or {}).get(metric):
            yield Sample("case_source_info", 1, {"metric": metric, "source": source})


def _run_samples(record: Record) -> Iterator[Sample]:
    state = {"status": record.status, "group_id": record.group_id or ""}
    yield Sample("run_info", 1, record.case_key._asdict() | state)
    yield Sample("run_start_timestamp_seconds", record.started_at.timestamp())
    yield Sample("run_end_timestamp_seconds", record.ended_at.timestamp())
    for metric, stat in record.metrics.items():
        for name, value in _figures(stat):
            yield Sample("run_value", value, {"metric": metric, "stat": name})
    for code, severity in sorted({(f.code, f.severity) for f in record.findings or ()}):
        yield Sample("run_finding", 1, {"code": code, "severity": severity})
    for code, severity, message in _messages(record):
        yield Sample(
            "run_finding_info", 1, {"code": code, "severity": severity, "message": message}
        )
    yield from _limit_samples("run", record)
    for hostname in sorted(set(record.nodes or [record.hostname])):
        yield Sample("run_node", 1, {"hostname": hostname})


def _messages(record: Record) -> set[tuple[str, str, str]]:
    return {
        (f.code, f.severity, textwrap.shorten(redact_text(f.message[:2000]), 400))
        for f in (record.findings or [])[:_MOST_MESSAGES]
        if f.message
    }


def _limit_samples(prefix: str, record: Record) -> Iterator[Sample]:
    """The message is left out: its figures would give a case a new series with every run."""
    if limit := limit_of(record):
        change = textwrap.shorten(limit.advice[0].change[:1000], 200) if limit.advice else ""
        labels = {"resource": limit.resource, "change": redact_text(change) or "-"}
        yield Sample(f"{prefix}_limit_info", 1, labels)
        for advice in limit.advice[:1]:
            yield Sample(f"{prefix}_limit_gain_ratio", advice.gain_low, {"bound": "low"})
            yield Sample(f"{prefix}_limit_gain_ratio", advice.gain_high, {"bound": "high"})


def _figures(stat: Stat) -> Iterator[tuple[str, float]]:
    return ((name, value) for name in _STATS if (value := getattr(stat, name)) is not None)


def _change(value: float, before: list[float]) -> float | None:
    if not before:
        return None
    ordered = sorted(before)
    median = ordered[len(ordered) // 2] / 2 + ordered[(len(ordered) - 1) // 2] / 2
    change = (value - median) / abs(median) if median else math.inf
    return change if math.isfinite(change) else None
