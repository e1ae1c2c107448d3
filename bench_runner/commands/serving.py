"""`rigscope serving`."""

import argparse
from collections.abc import Iterator, Sequence

import msgspec
from rich.console import RenderableType

from bench_runner.cli import EXIT_FAILED, EXIT_OK
from bench_runner.commands import benchmark
from bench_runner.lifecycle import Runner, new_id
from bench_runner.output import serving as serving_tables
from bench_runner.output.terminal import plain
from bench_runner.workloads.base import Job
from bench_runner.workloads.serving import SERVING
from bench_runner.workloads.serving.measure import LOST_SERVER
from bench_runner.workloads.serving.search import search
from bench_runner.workloads.serving.settings import MOST_REQUESTS, ServingSettings
from bench_runner.workloads.serving.target import raise_file_limit
from exporter.results.record import Record, Stat

_LEAST_REQUESTS_PER_STREAM, _LEAST_REPLY_LENGTHS = 2, 5


def configure(parser: argparse.ArgumentParser) -> None:
    benchmark.configure(parser, SERVING)


def run(options: argparse.Namespace) -> int:
    verdicts: list[str] = []

    def report(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
        yield from serving_tables.report(records, width)
        yield from (plain(verdict, "bold") for verdict in verdicts)

    with benchmark.benchmarking(options, SERVING, report) as (runner, jobs):
        if not options.find_max:
            runner.run(SERVING, jobs)
            return benchmark.exit_status(runner.records)
        best = []
        for job in jobs:
            record, verdict = _find_max(runner, job, _name(job, jobs))
            best.append(record)
            verdicts.append(verdict)
    # Overload is what a search is for, so only the run that it settles on must be sound.
    return benchmark.exit_status(list(filter(None, best))) or (
        EXIT_OK if all(best) else EXIT_FAILED
    )


def _find_max(runner: Runner, job: Job[ServingSettings], name: str) -> tuple[Record | None, str]:
    """The best run, and the verdict."""
    settings, group_id = job.settings, new_id()
    tried: dict[float, Record] = {}

    def meets(load: float) -> bool:
        at_load = job._replace(settings=_at(settings, load))
        record = tried[load] = runner.run_one(SERVING, at_load, group_id)
        if record.status == "interrupted":
            raise KeyboardInterrupt
        if (record.error or "").startswith(LOST_SERVER):
            raise ConnectionError
        met = record.metrics.get("slo_attainment_ratio", Stat(0)).value
        return record.status == "ok" and met >= settings.slo_attainment

    by_rate = settings.rate is not None
    what, unit = ("rate", " req/s") if by_rate else ("concurrency", "")
    start = settings.rate or settings.concurrency or 1
    most = settings.max_load if by_rate else min(settings.max_load, raise_file_limit())
    try:
        met, missed = search(start, most, meets, whole=not by_rate)
    except ConnectionError:
        return (
            None,
            f"{name}: no result. The server was lost at {what} {list(tried)[-1]:g} or before.",
        )
    goal = f"{100 * settings.slo_attainment:g}% of requests met {settings.slo}"
    if met is None:
        return None, f"{name}: there is no {what}, down to {missed:g}{unit}, at which {goal}."
    metric = "max_requests_per_second_meeting_slo" if by_rate else "max_concurrency_meeting_slo"
    best = msgspec.structs.replace(
        tried[met],
        metrics=tried[met].metrics | {metric: Stat(met)},
        params=(tried[met].params or {}) | {"search": {"met": met, "missed": missed}},
    )
    runner.keeper.keep(best)
    runner.keeper.push()
    verdict = f"{name}: the highest {what} at which {goal} is {met:g}{unit}"
    return best, verdict + _caveats(best, missed, tried)


def _caveats(best: Record, missed: float | None, tried: dict[float, Record]) -> str:
    if missed is None:
        text = " or more: the search ended at --max-load."
    elif any(finding.code == "client_saturated" for finding in tried[missed].findings or ()):
        text = f" or more: at {missed:g} the client itself was saturated."
    else:
        text = f"; {missed:g} missed."
    if rate := best.metrics.get("offered_requests_per_second"):
        sending_seconds = best.metrics["requests_ok"].value / rate.value
        if sending_seconds < _LEAST_REPLY_LENGTHS * best.metrics["e2e_latency_seconds"].value:
            text += " That run was too short for a queue to build: give a longer --duration."
    return text


def _name(job: Job[ServingSettings], jobs: Sequence[Job[ServingSettings]]) -> str:
    """With the part of its case that sets it apart."""
    cases = [set(other.settings.case().split(",")) for other in jobs]
    return " ".join([job.subject, *sorted(cases[jobs.index(job)] - set.intersection(*cases))])


def _at(settings: ServingSettings, load: float) -> ServingSettings:
    """--requests grows with the load. Too few would be no load, and any would seem to be met."""
    requests = settings.requests
    if settings.rate:
        requests = requests and min(
            max(requests, round(requests * load / settings.rate)), MOST_REQUESTS
        )
        return msgspec.structs.replace(settings, rate=load, requests=requests)
    requests = requests and max(requests, _LEAST_REQUESTS_PER_STREAM * int(load))
    return msgspec.structs.replace(settings, concurrency=int(load), requests=requests)
