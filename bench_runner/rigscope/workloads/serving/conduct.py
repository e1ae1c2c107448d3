"""Makes the runs of one command: each load that was asked for, or a search."""

from collections.abc import Sequence

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.lifecycle import new_id
from rigscope.run.workload import Job, Outcome, Runs
from rigscope.workloads.serving.load.driver import LOST_SERVER
from rigscope.workloads.serving.load.target import raise_file_limit
from rigscope.workloads.serving.objective import meets_objective, missed_objectives
from rigscope.workloads.serving.search import search
from rigscope.workloads.serving.settings import MOST_REQUESTS, ServingSettings
from rigscope_exporter.records.record import Record, Stat

_LEAST_REQUESTS_PER_STREAM, _LEAST_REPLY_LENGTHS = 2, 5


def conduct(
    jobs: Sequence[Job[ServingSettings]], runs: Runs[ServingSettings], _: PlanContext
) -> Outcome:
    if not jobs[0].settings.find_max:
        missed = missed_objectives(runs.run_all(jobs))
        return Outcome(runs.records, missed, has_missed_objective=bool(missed))
    best: list[Record | None] = []
    verdicts: list[str] = []
    for job in jobs:
        try:
            record, verdict = _find_max(runs, job, _name(job, jobs))
        except KeyboardInterrupt:
            if runs.records and runs.records[-1].status == "interrupted":
                return Outcome(runs.records[-1:], verdicts)
            raise
        best.append(record)
        verdicts.append(verdict)
    # Overload is what a search is for, so only the run that it settles on must be sound.
    judged = list(filter(None, best))
    if any(map(_has_lost_server, runs.records)) or all(r.status != "ok" for r in runs.records):
        judged = runs.records
    return Outcome(judged, verdicts, has_missed_objective=not all(best))


def _find_max(
    runs: Runs[ServingSettings], job: Job[ServingSettings], name: str
) -> tuple[Record | None, str]:
    """The best run, and the verdict."""
    settings, group_id = job.settings, new_id()
    tried: dict[float, Record] = {}

    def try_out(at_load: ServingSettings) -> Record:
        record = runs.run(job._replace(settings=at_load), group_id)
        if record.status == "interrupted":
            raise KeyboardInterrupt
        return record

    def meets(load: float) -> bool:
        at_load = _at(settings, load)
        record = try_out(at_load)
        if meets_objective(record) and (seconds := _longer_seconds(record)):
            record = try_out(msgspec.structs.replace(at_load, requests=None, duration=seconds))
        tried[load] = record
        if _has_lost_server(record):
            raise ConnectionError
        return meets_objective(record)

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
    runs.replace(best)
    verdict = f"{name}: the highest {what} at which {goal} is {met:g}{unit}"
    return best, verdict + _caveats(missed, tried)


def _has_lost_server(record: Record) -> bool:
    return (record.error or "").startswith(LOST_SERVER)


def _longer_seconds(record: Record) -> float | None:
    """A length to run again for, if a run at a rate was too short for a queue to build."""
    if not (rate := record.metrics.get("offered_requests_per_second")):
        return None
    needed = _LEAST_REPLY_LENGTHS * record.metrics["e2e_latency_seconds"].value
    return needed if record.metrics["requests_ok"].value / rate.value < needed else None


def _caveats(missed: float | None, tried: dict[float, Record]) -> str:
    if missed is None:
        return " or more: the search ended at --max-load."
    if any(finding.code == "client_saturated" for finding in tried[missed].findings or ()):
        return f" or more: at {missed:g} the client itself was saturated."
    return f"; {missed:g} missed."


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
