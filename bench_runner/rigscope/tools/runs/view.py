"""A list of runs, and one run in full."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rigscope.findings import missed_gates
from rigscope.results import tuning
from rigscope.results.facts import flatten
from rigscope.run.notes import finding_note, hardware_notes, limit_notes
from rigscope.terminal.console import plain
from rigscope.terminal.tables import figure, margin, new_table, pairs, subject_of
from rigscope.workloads.headlines import headlines
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import format_metric

_STATUS_STYLES = {"ok": "green", "failed": "red", "interrupted": "yellow", "gate missed": "red"}
_WIDE_COLUMNS = 140


def run_list(records: Sequence[Record], waiting: Container[str], width: int) -> Table:
    """In a narrow terminal, the kind, subject, case, host and tags share one column."""
    wide, has_hosts = width >= _WIDE_COLUMNS, len({record.hostname for record in records}) > 1
    about = ("Kind", "Subject", "Case", "Host", "Tags") if wide else ("What",)
    table = new_table("Run", "Status", *about, "Result")
    for place in (0, 1, -1):
        table.columns[place].no_wrap = True
    for record in records:
        first = next(iter(headlines(record) or record.metrics), None)
        subject = subject_of(record)
        tags = " ".join(f"{key}={value}" for key, value in (record.tags or {}).items())
        cells = [plain(text) for text in (record.kind, subject, record.case, record.hostname, tags)]
        if not wide:
            more = (record.case.replace(",", ", "), record.hostname if has_hosts else "", tags)
            lines = [plain(f"{record.kind} {subject}"), plain(" ".join(filter(None, more)), "dim")]
            cells = [Text("\n").join(filter(None, lines))]
        table.add_row(
            plain(f"{record.run_id}*" if record.run_id in waiting else record.run_id),
            plain(status := _status(record), _STATUS_STYLES[status]),
            *cells,
            plain(figure(record, first) if first and record.status == "ok" else ""),
        )
    return table


def run_details(record: Record) -> Iterator[RenderableType]:
    facts = {
        "Run": record.run_id,
        "Status": record.status,
        "Error": record.error,
        "Kind": record.kind,
        "Subject": record.subject,
        "Case": record.case,
        "Variant": record.variant,
        "Host": record.hostname,
        "Started": f"{record.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}",
    }
    yield pairs(facts)
    has_tails = any(stat.p99 is not None for stat in record.metrics.values())
    spread = ("p50", "p99", "max") if has_tails else ("min", "max")
    table = new_table("Metric", "Value", "95%", *spread, "n", numbers=True)
    for metric, stat in record.metrics.items():
        cells = (figure(record, metric, name) for name in spread)
        table.add_row(
            describe(metric).title,
            figure(record, metric),
            margin(stat),
            *("" if cell == "-" else cell for cell in cells),
            "" if stat.n is None else str(stat.n),
        )
    yield ""
    yield table
    params = {key: value for key, value in (record.params or {}).items() if key != tuning.PARAM}
    sections = {"Tags": record.tags, "Parameters": params, "Inventory": record.inventory}
    for title, section in sections.items():
        if section:
            yield Text(f"\n{title}", "bold")
            yield pairs(dict(_flatten(section)))
    yield ""
    yield from hardware_notes(record)
    yield from map(finding_note, record.findings or ())
    yield from limit_notes(record)


def _flatten(value: Any) -> Iterator[tuple[str, Any]]:
    for path, item in flatten(value):
        is_size = path.endswith(("_bytes", "_bytes_per_second")) and isinstance(item, int | float)
        yield path, format_metric(path, item) if is_size else item


def _status(record: Record) -> str:
    return "gate missed" if missed_gates(record) and record.status == "ok" else record.status
