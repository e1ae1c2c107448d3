"""Ranks hosts on the same case, and finds those that stand apart."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from bench_runner.analysis.compare.change import UNSEEN_NOISE
from bench_runner.analysis.compare.differences import Difference, differences
from bench_runner.analysis.compare.pairs import Wanted, by_case
from bench_runner.analysis.facts import figure_of
from bench_runner.analysis.findings import missed_gates
from bench_runner.analysis.metrics import better, headlines
from exporter.results.record import Record

LEAST_HOSTS = 3

_LATEST_RUNS = 5
_ODD_SCORE, _MAD_TO_SIGMA = 3.5, 1.4826  # Iglewicz and Hoaglin's rule


class Standing(msgspec.Struct):
    hostname: str
    value: float
    runs: int
    against_median: float | None = None
    odd: Literal["better", "worse"] | None = None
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


class Lapse(msgspec.Struct):
    hostname: str
    case: str
    why: str


def lapses_of(records: Iterable[Record]) -> Iterator[Lapse]:
    """The hosts whose latest run of a case failed, or missed a gate."""
    for key, runs in by_case(records).items():
        for record in {(run.hostname, run.variant): run for run in runs}.values():
            missed = missed_gates(record)
            if record.status == "failed" or missed:
                yield Lapse(record.hostname, " ".join(key), record.error or " ".join(missed))


def rank_hosts(
    records: Iterable[Record], threshold: float, wanted: Wanted = ()
) -> Iterator[Ranking]:
    cases = by_case(records)
    names = {run.hostname for runs in cases.values() for run in runs}
    for (kind, subject, case), runs in cases.items():
        for variant in dict.fromkeys(run.variant or "" for run in runs):
            hosts = defaultdict(list)
            for run in runs:
                if (run.variant or "") == variant:
                    hosts[run.hostname].append(run)
            failed = sorted(host for host, own in hosts.items() if own[-1].status == "failed")
            good = {
                h: [r for r in own if r.status == "ok"][-_LATEST_RUNS:]
                for h, own in hosts.items()
                if h not in failed
            }
            if len(hosts) < 2 or not good:
                continue
            for metric, stat in wanted or [
                (m, "value") for m in headlines(next(iter(good.values()))[-1])
            ]:
                if standings := _standings(good, (metric, stat), kind, threshold):
                    yield Ranking(
                        kind=kind,
                        subject=subject,
                        case=case,
                        variant=variant,
                        metric=metric,
                        stat=stat,
                        hosts=standings,
                        absent=sorted(names - {s.hostname for s in standings}),
                    )


def _standings(
    hosts: dict[str, list[Record]], figure: tuple[str, str], kind: str, threshold: float
) -> list[Standing]:
    higher_is_better = better(figure[0], kind) != "lower"
    values = {
        h: [v for run in runs if (v := figure_of(run, *figure)) is not None]
        for h, runs in hosts.items()
    }
    standings = [
        Standing(host, statistics.median(own), len(own)) for host, own in values.items() if own
    ]
    standings.sort(key=lambda standing: standing.value, reverse=higher_is_better)
    if not standings or not (median := statistics.median(s.value for s in standings)):
        return standings
    gaps = [standing.value / median - 1 for standing in standings]
    among = _MAD_TO_SIGMA * statistics.median(map(abs, gaps))
    noise = [
        statistics.stdev(own) / abs(median) / math.sqrt(len(own))
        for own in values.values()
        if len(own) > 1
    ]
    spread = max(among, statistics.median(noise or [0]), UNSEEN_NOISE)
    for standing, gap in zip(standings, gaps, strict=True):
        standing.against_median = gap
        if len(standings) >= LEAST_HOSTS and abs(gap) >= max(threshold, _ODD_SCORE * spread):
            standing.odd = "better" if (gap > 0) == higher_is_better else "worse"
    usual = [hosts[standing.hostname][-1] for standing in standings if not standing.odd]
    for standing in standings:
        if standing.odd:
            found = differences(usual, hosts[standing.hostname][-1:])
            standing.differences = [
                d for d in found if d.what != "host" and d.new not in d.base.split(", ")
            ]
    return standings
