"""Records what surrounds a run's figures: the offered load, the client, the server, failures."""

import math

from rigscope.run.results import Results
from rigscope.workloads.serving.load.result import LoadResult, Offered
from rigscope.workloads.serving.server_metrics import ServerMetrics
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.serving.tally import Tally


def add_load(settings: ServingSettings, result: LoadResult, results: Results) -> None:
    if settings.concurrency:
        results.add({"offered_concurrency": settings.concurrency})
    if rate := _offered_rate(settings, result.offered):
        results.add({"offered_requests_per_second": rate})
    results.add({"client_cpu_ratio": result.cpu_ratio})
    if lag := result.lag.stat(counted=False):
        results.add({"client_lag_seconds": lag})
    counts = {
        "resent_requests": result.resent,
        "abandoned_turns": result.abandoned,
        "cut_histories": result.cut_histories,
        "sessions": result.offered.sessions if settings.has_sessions else 0,
    }
    results.params |= {name: count for name, count in counts.items() if count}
    results.params["repeats_prompts"] = bool(settings.dataset) or settings.seed is not None
    if dataset := settings.open_dataset():
        if totals := dataset.description.totals:
            entries = math.ceil(totals.requests / settings.prompts_per_request)
            results.params["dataset_entries"] = entries
        if not settings.output_tokens:  # a data set's lengths are only limits
            results.params.pop("asked_output_tokens", None)


def _offered_rate(settings: ServingSettings, offered: Offered) -> float | None:
    """In requests per second, although --rate counts sessions."""
    if settings.rate:
        return settings.rate * (offered.requests / offered.sessions if offered.sessions else 1)
    if offered.last_due_seconds:
        return (offered.requests - 1) / offered.last_due_seconds
    return None


def add_server_figures(server: ServerMetrics, tally: Tally, results: Results) -> None:
    figures, problem = server.figures(
        tally.ok,
        tally.concurrency.open_seconds / results.params.get("measured_seconds", 1),
        overlapped=(results.value("peak_concurrency") or 0) > 1,
    )
    results.add({k: v for k, v in figures.items() if k not in results.metrics})
    if problem:
        results.params["server_metrics_problem"] = problem


def add_failures(tally: Tally, results: Results) -> None:
    if tally.failures:
        results.params["failures"] = dict(tally.failures.most_common())
        results.params["failure_examples"] = tally.failure_examples
