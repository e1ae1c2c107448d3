"""Tables, and the figures in their cells."""

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from rigscope.terminal.console import plain
from rigscope_exporter.records.record import Record, Stat
from rigscope_exporter.records.units import format_metric

# The sources of a figure that make it an estimate.
SERVER_ESTIMATE, INTEGRATED_POWER, CLIENT_CLOCK = "api", "integrated_power", "client_clock"
_ESTIMATES = {SERVER_ESTIMATE, INTEGRATED_POWER, CLIENT_CLOCK, "tokenizer", "chunks"}


def new_table(*titles: str | Text, numbers: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, title in enumerate(titles):
        table.add_column(title, justify="right" if numbers and place else "left", overflow="fold")
    return table


def pairs(facts: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", overflow="fold")
    table.add_column(overflow="fold")
    for name, value in facts.items():
        if value is not None:
            lines = value if isinstance(value, list) else [value]
            table.add_row(plain(name), Text("\n").join(map(plain, lines)))
    return table


def is_estimated(record: Record, metric: str) -> bool:
    return (record.sources or {}).get(metric) in _ESTIMATES


def figure(record: Record, metric: str, stat: str = "value") -> str:
    """With ~ before an estimate, and - for what is unknown."""
    if (value := getattr(record.metrics.get(metric), stat, None)) is None:
        return "-"
    text = format_metric(metric, value)
    return f"~{text}" if is_estimated(record, metric) else text


def margin(stat: Stat) -> str:
    if stat.ci_high is None or not stat.value:
        return ""
    share = (stat.ci_high - stat.value) / abs(stat.value)
    return f"±{share:.1%}" if share < 1 else "±>99%"


def subject_of(record: Record) -> str:
    return f"{record.subject} ({record.variant})" if record.variant else record.subject
