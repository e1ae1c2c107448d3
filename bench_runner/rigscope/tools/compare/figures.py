"""Chooses the figures of a case that are tested."""

import re
from collections.abc import Sequence

from rigscope.tools.compare.change import Figure
from rigscope.workloads.headlines import better, headlines, judged
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.record import Record

Wanted = Sequence[tuple[str, str]]  # metrics, each with its statistic

_STATS = ("value", "p50", "p90", "p95", "p99", "min", "max")
_TAILS = {"p99": 100, "p90": 30}  # the number of samples that every run needs for each


def parse_wanted(texts: Sequence[str], records: Sequence[Record]) -> Wanted:
    """Reads the values of --metric. `name_p99`, as --assert spells it, means `name:p99`."""
    names, wanted = {name for record in records for name in record.metrics}, []
    for text in texts:
        spelling = text if text in names else re.sub(r"_(p\d\d)$", r":\1", text)
        name, _, stat = spelling.partition(":")
        if names and name not in names:
            longer_name = next((known for known in names if known.startswith(name)), name)
            hint = did_you_mean(longer_name, names) or " `rigscope runs show --json` lists them."
            raise UsageError(f"The runs have no metric {name!r}.{hint}")
        if (stat := stat or "value") not in _STATS:
            raise UsageError(f"There is no statistic {stat!r}. Use one of {', '.join(_STATS)}.")
        wanted.append((name, stat))
    return list(dict.fromkeys(wanted))


def figures_of(records: Sequence[Record], wanted: Wanted = ()) -> list[Figure]:
    """The figures that the user named. By default, each metric's mean and each latency's tail."""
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
