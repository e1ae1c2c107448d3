"""Ranks hosts on the same case, and names those that are slow or failed."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from rigscope.findings import missed_gates
from rigscope.results.facts import figure_of
from rigscope.tools.compare.differences import Difference, differences
from rigscope.tools.compare.figures import Wanted
from rigscope.tools.compare.outliers import OutlierKind, find_outliers
from rigscope.tools.compare.pairs import by_case
from rigscope.tools.compare.searches import as_compared, has_outcome
from rigscope.workloads.headlines import better, headlines
from rigscope_exporter.records.record import Record

_LATEST_RUNS = 5


class RankedHost(msgspec.Struct):
    hostname: str
    value: float
    runs: int
    against_median: float | None = None
    odd: OutlierKind = None
    differences: list[Difference] = []  # from the hosts that are not outliers


class Ranking(msgspec.Struct, kw_only=True):
    kind: str
    subject: str
    case: str
    variant: str
    metric: str
    stat: str
    hosts: list[RankedHost]  # the best first
    absent: list[str]  # hosts that have no successful latest run of this case
    detectable_change: float | None = None  # how much worse a host had to be to count as slow


class HostFailure(msgspec.Struct):
    hostname: str
    case: str
    why: str


class _SharedFigure(NamedTuple):
    """One figure of a case that several hosts have run."""

    hosts: dict[str, list[Record]]  # each host's latest successful runs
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
    shared = [
        figure for runs in by_case(records).values() for figure in _shared_figures(runs, wanted)
    ]
    rankings = (_ranking(figure, names, threshold, len(shared)) for figure in shared)
    return [ranking for ranking in rankings if ranking.hosts]


def _shared_figures(runs: Sequence[Record], wanted: Wanted) -> Iterator[_SharedFigure]:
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
                yield _SharedFigure(good, metric, stat)


def _ranking(figure: _SharedFigure, names: set[str], threshold: float, figures: int) -> Ranking:
    hosts, metric, stat = figure
    first = next(iter(hosts.values()))[0]
    is_higher = better(metric, first.kind) != "lower"
    values = {
        host: [value for run in runs if (value := figure_of(run, metric, stat)) is not None]
        for host, runs in hosts.items()
    }
    ranked = [
        RankedHost(host, statistics.median(own), len(own)) for host, own in values.items() if own
    ]
    ranked.sort(key=lambda entry: entry.value, reverse=is_higher)
    ranking = Ranking(
        kind=first.kind,
        subject=first.subject,
        case=first.case,
        variant=first.variant or "",
        metric=metric,
        stat=stat,
        hosts=ranked,
        absent=sorted(names - {entry.hostname for entry in ranked}),
    )
    if len(ranked) < 2:
        return ranking
    in_order = [values[entry.hostname] for entry in ranked]
    outliers = find_outliers(in_order, threshold, figures, higher_is_better=is_higher)
    log = min(outliers.detectable_log, 50)
    ranking.detectable_change = abs(math.expm1(-log if is_higher else log))
    median = statistics.median(entry.value for entry in ranked)
    for entry, odd in zip(ranked, outliers.odd, strict=True):
        entry.odd = odd
        entry.against_median = entry.value / median - 1 if median else None
    _add_differences(ranked, hosts)
    return ranking


def _add_differences(ranked: Sequence[RankedHost], hosts: dict[str, list[Record]]) -> None:
    usual = [hosts[entry.hostname][-1] for entry in ranked if not entry.odd]
    for entry in ranked:
        if entry.odd:
            found = differences(usual, hosts[entry.hostname][-1:])
            entry.differences = [
                d for d in found if d.what != "host" and d.new not in d.base.split(", ")
            ]
