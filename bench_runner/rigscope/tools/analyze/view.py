"""A prefill/decode experiment in the terminal: the verdict first, then its tables."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from rigscope.terminal.console import plain
from rigscope.terminal.tables import new_table
from rigscope_exporter.records.catalogue import Unit
from rigscope_exporter.records.units import format_quantity

_Json = dict[str, Any]
_BAR_CELLS = 20
_MOST_ROWS = 16


def report(summary: _Json, summary_name: str) -> Iterator[RenderableType]:
    attribution = summary["attribution"]
    if attribution["requests"]:
        yield from _verdict(attribution)
    elif summary["request_stages"]:
        yield _printed(summary["request_stages"])
    yield from (plain(note, "dim") for note in attribution["notes"])
    for rows, make in ((summary["benchmarks"], _benchmarks), (summary["nodes"], _nodes)):
        if rows:
            yield ""
            yield make(dict(list(rows.items())[:_MOST_ROWS]))
            if len(rows) > _MOST_ROWS:
                yield plain(f"{len(rows) - _MOST_ROWS} more are in {summary_name}.", "dim")
    if left_out := [
        f"{n:,} {name.replace('_', ' ')}" for name, n in summary["left_out"].items() if n
    ]:
        yield plain(f"Lines left out: {', '.join(left_out)}.", "dim")
    for finding in summary["findings"]:
        yield plain(f"[{finding['code']}] {finding['message']}", "yellow")
    yield from (plain(warning, "yellow") for warning in summary["warnings"])


def _cell(value: float | None, unit: Unit, factor: float = 1) -> str:
    return "-" if value is None else format_quantity(value * factor, unit)


def _verdict(attribution: _Json) -> Iterator[RenderableType]:
    mean = attribution["mean"]
    tail = attribution["slowest_5_percent"]
    name = attribution["bottleneck"]
    own, total = _cell(mean["stages_s"][name], "seconds"), _cell(mean["total_s"], "seconds")
    count = f"{attribution['requests']:,} requests"
    yield plain(f"Bottleneck: {name}, {own} of the {total} until decoding ({count}).", "bold")
    if tail["bottleneck"] != name:
        yield plain(f"For the slowest 5% it is {tail['bottleneck']}.", "bold")
    yield plain(attribution["advice"])
    table = new_table("Stage", "Mean", "Slowest 5%", "Share", "", numbers=True)
    table.columns[-1].justify = "left"
    for stage, seconds in mean["stages_s"].items():
        mark = "~" if stage in attribution["estimated"] else ""
        share = (seconds or 0) / (mean["total_s"] or 1)
        times = (mark + _cell(part["stages_s"][stage], "seconds") for part in (mean, tail))
        shown = ("-", "") if seconds is None else (f"{share:.0%}", "█" * round(share * _BAR_CELLS))
        table.add_row(stage, *times, *shown, style="bold" if stage == name else "")
    table.add_row("total", *(_cell(part["total_s"], "seconds") for part in (mean, tail)))
    yield ""
    yield table


def _printed(roles: _Json) -> Table:
    table = new_table("As logged", "Requests", "Mean", "p50", "p95", numbers=True)
    for role, fields in roles.items():
        for name, stats in fields.items():
            times = (_cell(stats[key], "seconds") for key in ("mean_s", "p50_s", "p95_s"))
            table.add_row(plain(f"{role} {name}"), f"{stats['count']:,}", *times)
    return table


def _benchmarks(benchmarks: _Json) -> Table:
    table = new_table("Benchmark", "Done", "Output", "TTFT", "TPOT", "E2E", numbers=True)
    for name, run in benchmarks.items():
        times = (_latency(run, key) for key in ("ttft", "tpot", "e2e_latency"))
        table.add_row(
            plain(name),
            _cell(run["completed"], "number"),
            _cell(run["output_throughput"], "tokens/s"),
            *times,
        )
    return table


def _latency(run: _Json, latency: str) -> str:
    """The mean. If the result has no mean, a percentile together with its name."""
    for stat in ("mean", "median", "p90", "p95", "p99"):
        if ms := run[f"{stat}_{latency}_ms"]:
            shown = _cell(ms, "seconds", 1e-3)
            return shown if stat == "mean" else f"{stat} {shown}"
    return "-"


def _nodes(nodes: _Json) -> Table:
    table = new_table(
        "Node, under load", "Time", "GPU busy", "W per GPU", "Out Gb/s", "In Gb/s", numbers=True
    )
    for name, node in nodes.items():
        if not (active := node["active"]):
            table.add_row(plain(name), "idle" if node["samples"] else "no samples")
            continue
        rates = (
            [port[key]["mean"] for port in active["hcas"].values() if port[key]["mean"] is not None]
            for key in ("tx_gbps", "rx_gbps")
        )
        table.add_row(
            plain(name),
            _cell(active["seconds"], "seconds"),
            _cell(active["gpu_util_pct_mean"], "ratio", 0.01),
            _cell(active["gpu_power_w_mean"], "number"),
            *(_cell(sum(own) if own else None, "number") for own in rates),
        )
    return table
