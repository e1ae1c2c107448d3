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
from bench_runner.workloads.serving.search import search
from bench_runner.workloads.serving.settings import ServingSettings
from bench_runner.workloads.serving.target import raise_file_limit
from exporter.results.record import Record, Stat

_LEAST_REQUESTS_PER_STREAM = 2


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
        best = [_find_max(runner, job, verdicts) for job in jobs]
    # Overload is what a search is for, so only the run that it settles on must be sound.
    return benchmark.exit_status(list(filter(None, best))) or (
        EXIT_OK if all(best) else EXIT_FAILED
    )


def _find_max(runner: Runner, job: Job[ServingSettings], verdicts: list[str]) -> Record | None:
    settings, group_id = job.settings, new_id()
    tried: dict[float, Record] = {}

    def meets(load: float) -> bool:
        at_load = job._replace(settings=_at(settings, load))
        record = tried[load] = runner.run_one(SERVING, at_load, group_id)
        if record.status == "interrupted":
            raise KeyboardInterrupt
        met = record.metrics.get("slo_attainment_ratio", Stat(0)).value
        return record.status == "ok" and met >= settings.slo_attainment

    by_rate = settings.rate is not None
    most = settings.max_load if by_rate else min(settings.max_load, raise_file_limit())
    met, missed = search(settings.rate or settings.concurrency or 1, most, meets, whole=not by_rate)
    name, unit = ("rate", " req/s") if by_rate else ("concurrency", "")
    goal = f"{100 * settings.slo_attainment:g}% of requests met {settings.slo}"
    if met is None:
        verdicts.append(
            f"{job.subject}: there is no {name}, down to {missed:g}{unit}, at which {goal}."
        )
        return None
    verdict = f"{job.subject}: the highest {name} at which {goal} is {met:g}{unit}"
    if missed is None:
        verdict += " or more: the search ended at --max-load."
    elif any(finding.code == "client_saturated" for finding in tried[missed].findings or ()):
        verdict += f" or more: at {missed:g} the client itself was saturated."
    else:
        verdict += f"; {missed:g} missed."
    verdicts.append(verdict)
    metric = "max_requests_per_second_meeting_slo" if by_rate else "max_concurrency_meeting_slo"
    best = msgspec.structs.replace(
        tried[met],
        metrics=tried[met].metrics | {metric: Stat(met)},
        params=(tried[met].params or {}) | {"search": {"met": met, "missed": missed}},
    )
    runner.save(best)
    return best


def _at(settings: ServingSettings, load: float) -> ServingSettings:
    if settings.rate:
        return msgspec.structs.replace(settings, rate=load)
    # Too few requests would not fill the streams, and every load would seem to be met.
    requests = settings.requests and max(settings.requests, _LEAST_REQUESTS_PER_STREAM * int(load))
    return msgspec.structs.replace(settings, concurrency=int(load), requests=requests)
