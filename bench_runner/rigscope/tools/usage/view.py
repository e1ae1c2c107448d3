"""Usage as a table, as CSV and as JSON."""

import csv
from collections.abc import Iterator
from typing import Any, TextIO

from rich.console import RenderableType
from rich.text import Text

from rigscope.results.tables.spreadsheets import as_text
from rigscope.terminal.console import plain
from rigscope.terminal.tables import new_table
from rigscope.tools.usage.totals import Period, Prices, Usage, Used

_TITLES = {
    "gpu_hours": "GPU hours",
    "idle_gpu_hours": "Idle hours",
    "idle_ratio": "Idle",
    "energy_kwh": "kWh",
    "cost": "Cost",
}
_DECIMALS = 9  # a second is 0.00028 hours


def report(usage: Usage, prices: Prices | None) -> Iterator[RenderableType]:
    total, period = usage.total, period_text(usage.period)
    if not usage.rows:
        yield plain(f"No GPU was held {period}.", "bold")
        return
    idle = "" if total.idle_ratio is None else f", and were idle for {total.idle_ratio:.0%} of that"
    yield plain(f"GPUs were held for {_amount(total.gpu_hours)} GPU hours{idle}.", "bold")
    yield plain(f"The period is {period}.", "dim")
    table = new_table(*(plain(label.removeprefix("workload_").title()) for label in usage.labels))
    for name in _figures(total, prices):
        table.add_column(_TITLES[name], justify="right")
    for owner, used in usage.rows.items():
        table.add_row(*(plain(name or "(none)") for name in owner), *_cells(used, prices))
    if len(usage.rows) > 1:
        table.add_row(
            "Total", *[""] * (len(usage.labels) - 1), *_cells(total, prices), style="bold"
        )
    yield Text()
    yield table


def notes(usage: Usage) -> Iterator[str]:
    if not usage.has_start:
        yield (
            "Prometheus has no usage data from the start of this period. What was used before it "
            "began to scrape the exporters, or before its retention time, may be missing."
        )
    unknown = {
        "Idle time": usage.total.hours_without_idle,
        "Energy": usage.total.hours_without_energy,
    }
    for what, hours in unknown.items():
        if hours:
            yield f"{what} is unknown for {_amount(hours)} GPU hours, whose GPUs did not report it."


def write_csv(usage: Usage, prices: Prices | None, file: TextIO) -> None:
    """With no total, so that a spreadsheet can sum each column."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*usage.labels, *_figures(usage.total, prices)])
    for owner, used in usage.rows.items():
        numbers = ("" if n is None else _decimal(n) for n in _figures(used, prices).values())
        writer.writerow([*map(as_text, owner), *numbers])


def as_json(usage: Usage, prices: Prices | None) -> dict[str, Any]:
    rows = [
        dict(zip(usage.labels, owner, strict=True)) | _figures(used, prices)
        for owner, used in usage.rows.items()
    ]
    period = {"since": usage.period.start, "until": usage.period.end}
    return period | {"rows": rows, "total": _figures(usage.total, prices)}


def period_text(period: Period) -> str:
    start, end = (moment.astimezone() for moment in period)
    return f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}"


def _figures(used: Used, prices: Prices | None) -> dict[str, float | None]:
    figures = {name: getattr(used, name) for name in _TITLES if name != "cost"}
    return figures | {"cost": used.cost(prices)} if prices else figures


def _cells(used: Used, prices: Prices | None) -> Iterator[str]:
    for name, value in _figures(used, prices).items():
        if value is None:
            yield "-"
        else:
            yield f"{value:.0%}" if name == "idle_ratio" else _amount(value)


def _amount(value: float) -> str:
    """A small amount keeps three digits, so that a short job does not look like none."""
    return _decimal(float(f"{value:.3g}")) if 0 < value < 0.1 else f"{value:,.2f}"


def _decimal(value: float) -> str:
    return f"{value:.{_DECIMALS}f}".rstrip("0").rstrip(".")
