"""The first part of a report: what limits each case, and the rooflines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rigscope.tools.report.charts import COLOURS, Chart, Series, roofline
from rigscope.tools.report.naming import names_of, repeats
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.limit import RESOURCES, Limit, format_gain, limit_of
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import format_quantity

_MOST_ROOFLINES = 4
_SOURCES = {"baseline": "a baseline", "short_baseline": "a short baseline"}


class Entry(NamedTuple):
    title: str
    where: str
    message: str
    advice: list[tuple[str, str]]  # each change, and its gain


def latest_limits(records: Sequence[Record]) -> list[tuple[str, Limit]]:
    """The name and limit of each case's latest run. The latest cases come first."""
    latest = [group[-1] for group in repeats([record for record in records if limit_of(record)])]
    latest.sort(key=lambda record: record.ended_at, reverse=True)
    named = zip(names_of(latest), map(limit_of, latest), strict=True)
    found = [(name, limit) for name, limit in named if limit]
    return sorted(found, key=lambda pair: pair[1].resource == "unknown")


def entries(limits: Sequence[tuple[str, Limit]]) -> Iterator[Entry]:
    for name, limit in limits:
        about = RESOURCES[limit.resource]
        # An anonymous record has no texts.
        advice = [(redact_text(a.change) or "A change", format_gain(a)) for a in limit.advice]
        yield Entry(about.title, name, redact_text(limit.message) or about.usual_fix, advice)


def rooflines(limits: Sequence[tuple[str, Limit]]) -> Iterator[Chart]:
    """One chart for the cases that have the same peaks."""
    alike: dict[tuple[str, float, float], list[Series]] = defaultdict(list)
    for name, limit in limits:
        if (own := limit.roofline) and own.points:
            x, y, phases = zip(
                *((p.flops_per_byte, p.flops_per_second, p.phase) for p in own.points), strict=True
            )
            key = (own.source, own.bytes_per_second, own.flops_per_second)
            alike[key].append(Series(name, x, y, phases))
    for (source, bandwidth, flops), series in list(alike.items())[:_MOST_ROOFLINES]:
        peaks = f"{format_quantity(bandwidth, 'bytes/s')} and {format_quantity(flops, 'flop/s')}"
        origin = f"come from {_SOURCES[source]}" if source in _SOURCES else "are nominal"
        caption = (
            "Nothing can lie above the line. Memory bandwidth limits a point under its sloping "
            f"part, and compute limits a point under its flat part. The peaks {origin}."
        )
        if hidden := len(series[len(COLOURS) :]):
            caption += f" {hidden} more cases are not drawn."
        yield roofline((f"Roofline: {peaks}", caption), bandwidth, flops, series[: len(COLOURS)])
