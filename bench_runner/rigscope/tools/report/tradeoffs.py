"""Throughput against latency, with the objective and the Pareto front."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rigscope.results.facts import figure_of
from rigscope.tools.report.charts import COLOURS, Axis, Chart, Marks, Series, lines
from rigscope.tools.report.naming import phrase_of, repeats, setup_of, short_names, without_load
from rigscope.tools.report.objectives import has_missed, limit_seconds, required_share
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record

Point = tuple[float, float]  # throughput and latency

_SPEED = "output_tokens_per_second"
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99}
_MOST_CASES = 4


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """The points that no other point beats on both throughput and latency, slowest first."""
    front: list[Point] = []
    for point in sorted(points, key=lambda point: (-point[0], point[1])):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    return front[::-1]


def tradeoffs(records: Sequence[Record]) -> Iterator[Chart]:
    """Only runs that sent the same kind of requests share a chart, or a front would mislead."""
    cases = defaultdict(list)
    for group in repeats([r for r in records if r.kind == "serving" and _SPEED in r.metrics]):
        cases[without_load(group[0])].append(group)
    several = {case: groups for case, groups in cases.items() if len(groups) > 1}
    shown = list(several)[-_MOST_CASES:]
    shared = set.intersection(*map(set, shown)) if shown else set()
    for case in shown:
        first = several[case][0][0]
        usual = ["ttft_seconds", "tpot_seconds"]
        usual = usual if usual[0] in first.metrics else ["e2e_latency_seconds"]
        name = ", ".join(part for part in case if part not in shared)
        for metric in dict.fromkeys([*limit_seconds(first), *usual]):
            if groups := [g for g in several[case] if all(metric in r.metrics for r in g)]:
                yield _chart(name, metric, groups)


def _chart(case: str, metric: str, groups: Sequence[Sequence[Record]]) -> Chart:
    limit, stat = limit_seconds(groups[0][0]).get(metric), _statistic(metric, groups)

    def point(group: Sequence[Record]) -> Point:
        speed = statistics.fmean(record.metrics[_SPEED].value for record in group)
        return speed, statistics.fmean(figure_of(record, metric, stat) or 0 for record in group)

    curves = defaultdict(list)
    for group in sorted(groups, key=lambda group: _load(group[0])):
        curves[setup_of(group[0])].append(group)
    front = pareto_front([point(group) for group in groups])
    has_loads = len({_load(group[0]) for group in groups}) > 1
    series = []
    for name, own in zip(short_names(list(curves)), curves.values(), strict=True):
        speeds, times = zip(*map(point, own), strict=True)
        labels = [f"{_load(group[0]):g}" for group in own if has_loads]
        series.append(Series(name, speeds, times, labels))
    series.sort(key=lambda own: set(front).isdisjoint(zip(own.x, own.y, strict=True)))
    marks = Marks(
        dots=True,
        objective_y=limit,
        front=front,
        missed=[point(group) for group in groups if any(map(has_missed, group))],
        others=[p for own in series[len(COLOURS) :] for p in zip(own.x, own.y, strict=True)],
    )
    about = describe(metric)
    caption = "Lower right is better. No run beats a point of the Pareto front on both axes."
    if has_loads:
        caption += " Each point is labelled with its concurrency or rate."
    return lines(
        (f"Throughput against {phrase_of(metric)}" + (f": {case}" if case else ""), caption),
        Axis(describe(_SPEED).title, "tokens/s"),
        Axis(f"{about.title}, {'mean' if stat == 'value' else stat}", about.unit),
        series[: len(COLOURS)],
        marks,
    )


def _statistic(metric: str, groups: Sequence[Sequence[Record]]) -> str:
    """An objective is about a share of the requests, so the nearest percentile is drawn."""
    first = groups[0][0]
    stat = min(_PERCENTILES, key=lambda name: abs(_PERCENTILES[name] - required_share(first)))
    is_known = all(figure_of(r, metric, stat) is not None for group in groups for r in group)
    return stat if is_known and metric in limit_seconds(first) else "value"


def _load(record: Record) -> float:
    return (
        figure_of(record, "offered_requests_per_second")
        or figure_of(record, "offered_concurrency")
        or 0
    )
