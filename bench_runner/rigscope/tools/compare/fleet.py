"""Ranks hosts on the same case, and names those that are slow or failed."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from rigscope.findings import missed_gates
from rigscope.results.facts import figure_of
from rigscope.results.metrics import better, headlines
from rigscope.tools.compare.differences import Difference, differences
from rigscope.tools.compare.figures import Wanted
from rigscope.tools.compare.outliers import Oddness, find_outliers
from rigscope.tools.compare.pairs import as_compared, by_case, has_outcome
from rigscope_exporter.records.record import Record

_LATEST_RUNS = 5


class Standing(msgspec.Struct):
    hostname: str
    value: float
    runs: int
    against_median: float | None = None
    odd: Oddness = None
    differences: list[Difference] = []  # from the usual hosts


class Ranking(msgspec.Struct, kw_only=True):
    kind: str
    subject: str
    case: str
    variant: str
    metric: str
    stat: str
    hosts: list[Standing]  # the best first
    absent: list[str]  # hosts that have no good latest run of it
    detectable_change: float | None = None  # a host had to be this much worse than the usual ones


class HostFailure(msgspec.Struct):
    hostname: str
    case: str
    why: str


class _Contest(NamedTuple):
    hosts: dict[str, list[Record]]  # each one's latest good runs
    metric: str
    stat: str


def failures_of(records: Iterable[Record]) -> Iterator[HostFailure]:
    """The hosts whose latest run of a case failed, was interrupted, or missed a gate."""
    runs = (run for run in map(as_compared, records) if has_outcome(run) or _is_interrupted(run))
    for key, record in {run.case_key: run for run in runs}.items():
        missed = missed_gates(record)
        if record.status != "ok" or missed:
            why = record.error or " ".join(missed) or f"Its latest run is {record.status}."
            yield HostFailure(key.hostname, f"{key.kind} {key.subject} {key.case}", why)


def _is_interrupted(record: Record) -> bool:
    return record.status == "interrupted"


def rank_hosts(records: Sequence[Record], threshold: float, wanted: Wanted = ()) -> list[Ranking]:
    names = {record.hostname for record in records}
    contests = [
        contest for runs in by_case(records).values() for contest in _contests(runs, wanted)
    ]
    rankings = (_ranking(contest, names, threshold, len(contests)) for contest in contests)
    return [ranking for ranking in rankings if ranking.hosts]


def _contests(runs: Sequence[Record], wanted: Wanted) -> Iterator[_Contest]:
    variants: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        variants[run.variant or ""][run.hostname].append(run)
    for hosts in variants.values():
        good = {
            host: [run for run in own if run.status == "ok"][-_LATEST_RUNS:]
            for host, own in hosts.items()
            if own[-1].status == "ok"
        }
        if len(hosts) > 1 and good:
            metrics = dict.fromkeys(name for own in good.values() for name in headlines(own[-1]))
            for metric, stat in wanted or [(name, "value") for name in metrics]:
                yield _Contest(good, metric, stat)


def _ranking(contest: _Contest, names: set[str], threshold: float, figures: int) -> Ranking:
    hosts, metric, stat = contest
    first = next(iter(hosts.values()))[0]
    is_higher = better(metric, first.kind) != "lower"
    values = {
        host: [value for run in runs if (value := figure_of(run, metric, stat)) is not None]
        for host, runs in hosts.items()
    }
    standings = [
        Standing(host, statistics.median(own), len(own)) for host, own in values.items() if own
    ]
    standings.sort(key=lambda standing: standing.value, reverse=is_higher)
    ranking = Ranking(
        kind=first.kind,
        subject=first.subject,
        case=first.case,
        variant=first.variant or "",
        metric=metric,
        stat=stat,
        hosts=standings,
        absent=sorted(names - {standing.hostname for standing in standings}),
    )
    if len(standings) < 2:
        return ranking
    in_order = [values[standing.hostname] for standing in standings]
    outliers = find_outliers(in_order, threshold, figures, higher_is_better=is_higher)
    log = min(outliers.detectable_log, 50)
    ranking.detectable_change = abs(math.expm1(-log if is_higher else log))
    median = statistics.median(standing.value for standing in standings)
    for standing, odd in zip(standings, outliers.odd, strict=True):
        standing.odd = odd
        standing.against_median = standing.value / median - 1 if median else None
    _add_differences(standings, hosts)
    return ranking


def _add_differences(standings: Sequence[Standing], hosts: dict[str, list[Record]]) -> None:
    usual = [hosts[standing.hostname][-1] for standing in standings if not standing.odd]
    for standing in standings:
        if standing.odd:
            found = differences(usual, hosts[standing.hostname][-1:])
            standing.differences = [
                d for d in found if d.what != "host" and d.new not in d.base.split(", ")
            ]
