"""Chooses the figures of a case that are tested."""

from collections.abc import Sequence

from rigscope.results.metrics import better, headlines, judged
from rigscope.tools.compare.change import Figure
from rigscope_exporter.records.record import Record

Wanted = Sequence[tuple[str, str]]  # metrics, each with its stat

_TAILS = {"p99": 100, "p90": 30}  # the fewest samples that each needs, in every run


def figures_of(records: Sequence[Record], wanted: Wanted = ()) -> list[Figure]:
    """Those that the user named, or else each result's mean, and each latency's tail."""
    latest = records[-1]
    if wanted:
        return [
            Figure(name, stat, better(name, latest.kind), is_headline=True) for name, stat in wanted
        ]
    figures = []
    for name in judged(latest):
        direction = better(name, latest.kind)
        figures.append(Figure(name, "value", direction, name in headlines(latest)))
        if direction == "lower" and (tail := _tail_of(name, records)):
            figures.append(Figure(name, tail, direction))
    return figures


def _tail_of(metric: str, records: Sequence[Record]) -> str | None:
    stats = [record.metrics[metric] for record in records if metric in record.metrics]
    for tail, least in _TAILS.items():
        if all(getattr(stat, tail) is not None and (stat.n or 0) >= least for stat in stats):
            return tail
    return None
