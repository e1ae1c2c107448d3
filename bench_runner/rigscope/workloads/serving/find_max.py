"""--find-max: makes a run for each load that the search tries, and states the result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rigscope.run.lifecycle import new_id
from rigscope.run.workload import Job, Outcome, Runs
from rigscope.workloads.serving.load.limits import most_streams
from rigscope.workloads.serving.objective import has_lost_server, meets_objective
from rigscope.workloads.serving.search import Bounds, search
from rigscope.workloads.serving.settings import MOST_REQUESTS, ServingSettings
from rigscope_exporter.records.record import Record, Stat

_LEAST_SESSIONS_PER_STREAM, _LEAST_REPLY_LENGTHS = 2, 5
_DOUBT, _HIGHEST_PROVEN_SHARE = 0.05, 0.99


class _Quantity(NamedTuple):
    """What a search varies."""

    name: str
    unit: str
    metric: str


_RATE = _Quantity("rate", " req/s", "max_requests_per_second_meeting_slo")
_SESSION_RATE = _RATE._replace(unit=" conversations/s")
_CONCURRENCY = _Quantity("concurrency", "", "max_concurrency_meeting_slo")


class _Answer(NamedTuple):
    verdict: str
    best: Record | None = None
    has_lost_server: bool = False


class _ServerLostError(Exception):
    def __init__(self, load: float) -> None:
        self.load = load


def find_max(jobs: Sequence[Job[ServingSettings]], runs: Runs[ServingSettings]) -> Outcome:
    """One search for each job."""
    answers: list[_Answer] = []
    for job in jobs:
        try:
            answers.append(_Search(job, runs, _name(job, jobs)).answer())
        except KeyboardInterrupt:
            if runs.records and runs.records[-1].status == "interrupted":
                return Outcome(runs.records[-1:], [answer.verdict for answer in answers])
            raise
    # A search overloads the server on purpose, so only its best run must be free of failures.
    best = [answer.best for answer in answers if answer.best]
    is_lost = any(answer.has_lost_server for answer in answers)
    has_failed = is_lost or all(record.status != "ok" for record in runs.records)
    return Outcome(
        runs.records if has_failed else best,
        [answer.verdict for answer in answers],
        has_missed_objective=len(best) < len(answers),
    )


class _Search:
    def __init__(self, job: Job[ServingSettings], runs: Runs[ServingSettings], name: str) -> None:
        self._job, self._runs, self._name, self._group_id = job, runs, name, new_id()
        rate = _SESSION_RATE if job.settings.has_sessions else _RATE
        self._quantity = rate if job.settings.rate else _CONCURRENCY
        self._record_at: dict[float, Record] = {}

    def answer(self) -> _Answer:
        settings = self._job.settings
        start = settings.rate or settings.concurrency or 1
        most = settings.max_load if settings.rate else min(settings.max_load, most_streams())
        try:
            while True:  # a repeated search runs only the loads that are new to it
                bounds = search(start, most, self._meets_objective, whole=not settings.rate)
                if bounds.met is None or self._is_confirmed(bounds.met):
                    break
        except _ServerLostError as error:
            where = f"{self._quantity.name} {error.load:g}"
            verdict = f"{self._name}: no result. The server was lost at {where} or before."
            return _Answer(verdict, has_lost_server=True)
        return _Answer(self._verdict(bounds), self._save_best(bounds))

    def _meets_objective(self, load: float) -> bool:
        if load in self._record_at:
            return meets_objective(self._record_at[load])
        settings = _at_load(self._job.settings, load)
        record = self._run(settings)
        if meets_objective(record) and (seconds := _seconds_for_longer_run(record)):
            record = self._run(replace(settings, requests=None, duration=seconds))
        return self._keep(load, record)

    def _is_confirmed(self, load: float) -> bool:
        """Short runs steer the search, but its answer must rest on enough requests."""
        settings = _at_load(self._job.settings, load)
        needed = requests_to_prove(settings.required_share)
        if self._record_at[load].metrics["requests_ok"].value >= needed:
            return True
        return self._keep(load, self._run(replace(settings, requests=needed, duration=None)))

    def _keep(self, load: float, record: Record) -> bool:
        if has_lost_server(record):
            raise _ServerLostError(load)
        self._record_at[load] = record
        return meets_objective(record)

    def _run(self, settings: ServingSettings) -> Record:
        record = self._runs.run(self._job._replace(settings=settings), self._group_id)
        if record.status == "interrupted":
            raise KeyboardInterrupt
        return record

    def _save_best(self, bounds: Bounds) -> Record | None:
        if bounds.met is None:
            return None
        record = self._record_at[bounds.met]
        # The rate of a search counts sessions, but its metric counts requests.
        load = record.metrics.get("offered_requests_per_second") or Stat(bounds.met)
        best = replace(
            record,
            metrics=record.metrics | {self._quantity.metric: load},
            params=(record.params or {}) | {"search": bounds._asdict()},
        )
        self._runs.replace(best)
        return best

    def _verdict(self, bounds: Bounds) -> str:
        settings, (what, unit, _), (met, missed) = self._job.settings, self._quantity, bounds
        goal = f"{100 * settings.required_share:g}% of requests met {settings.slo}"
        if met is None:
            return f"{self._name}: there is no {what}, down to {missed:g}{unit}, at which {goal}."
        highest = f"{self._name}: the highest {what} at which {goal} is {met:g}{unit}"
        if missed is None:
            return f"{highest} or more: the search ended at --max-load."
        if any(f.code == "client_saturated" for f in self._record_at[missed].findings or ()):
            return f"{highest} or more: at {missed:g} the client itself was saturated."
        return f"{highest}; {missed:g} missed."


def requests_to_prove(share: float) -> int:
    """A server that is below the share rarely gets this many in a row right: 59 for 95%."""
    return math.ceil(math.log(_DOUBT) / math.log(min(share, _HIGHEST_PROVEN_SHARE)))


def _seconds_for_longer_run(record: Record) -> float | None:
    """How long to run again, if a run at a rate was too short for a queue to build up."""
    if not (rate := record.metrics.get("offered_requests_per_second")):
        return None
    needed = _LEAST_REPLY_LENGTHS * record.metrics["e2e_latency_seconds"].value
    return needed if record.metrics["requests_ok"].value / rate.value < needed else None


def _name(job: Job[ServingSettings], jobs: Sequence[Job[ServingSettings]]) -> str:
    """The job's subject, and the parts of its case that differ from the other jobs."""
    cases = [set(other.settings.case().split(",")) for other in jobs]
    return " ".join([job.subject, *sorted(cases[jobs.index(job)] - set.intersection(*cases))])


def _at_load(settings: ServingSettings, load: float) -> ServingSettings:
    """--requests grows with the load, because too few requests would meet any objective."""
    requests = settings.requests
    if settings.rate:
        if requests:
            requests = min(max(requests, round(requests * load / settings.rate)), MOST_REQUESTS)
        return replace(settings, rate=load, requests=requests)
    if requests:
        requests = max(requests, round(_LEAST_SESSIONS_PER_STREAM * settings.mean_turns * load))
    return replace(settings, concurrency=int(load), requests=requests)
