"""A serving run's objective, as the charts and the summary show it."""

from collections.abc import Sequence
from contextlib import suppress

from rigscope.results.facts import figure_of
from rigscope.results.views import params_of
from rigscope.tools.report.naming import phrase_of
from rigscope.workloads.serving.find_max import requests_to_prove
from rigscope.workloads.serving.settings import DEFAULT_SLO_ATTAINMENT
from rigscope.workloads.serving.values import parse_slo
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric

_METRICS = {"ttft": "ttft_seconds", "tpot": "tpot_seconds", "e2e": "e2e_latency_seconds"}


def limit_seconds(record: Record) -> dict[str, float]:
    """By metric. They are read from the case, which an anonymous record has too."""
    for part in record.case.split(","):
        if part.startswith("slo="):
            with suppress(ValueError, UsageError):
                limits = parse_slo(part.removeprefix("slo=").replace("s+", "s,")).limit_seconds
                return {_METRICS[name]: seconds for name, seconds in limits.items()}
    return {}


def required_share(record: Record) -> float:
    return params_of(record).slo_attainment or DEFAULT_SLO_ATTAINMENT


def has_missed(record: Record) -> bool:
    share = figure_of(record, "slo_attainment_ratio")
    return record.status != "ok" or (share is not None and share < required_share(record))


def too_few_requests(repeats: Sequence[Record]) -> str:
    """A sentence if the runs are too short to support the required share, or else nothing."""
    count = round(sum(figure_of(record, "requests_ok") or 0 for record in repeats))
    if not count or count >= (needed := requests_to_prove(required_share(repeats[-1]))):
        return ""
    return f"But that rests on {counted(count, 'request')}, and it takes {needed:,} to be sure."


def objective_text(record: Record) -> str:
    limits = " and ".join(
        f"{phrase_of(metric)} within {format_metric(metric, seconds)}"
        for metric, seconds in limit_seconds(record).items()
    )
    return limits and f"{limits}, for {100 * required_share(record):g}% of the requests"
