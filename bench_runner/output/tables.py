"""Records as tables."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from bench_runner.analysis.facts import figure_of, flatten, telemetry_of
from bench_runner.analysis.metrics import headlines
from bench_runner.output.terminal import plain
from exporter.results.catalogue import describe
from exporter.results.record import Record, Stat
from exporter.results.units import format_metric

_STATUS_STYLES = {"ok": "green", "failed": "red", "interrupted": "yellow"}
_ESTIMATED = "api"
_INTEGRATED = "integrated_power"
_HARDWARE = (
    "gpu_utilization_ratio",
    "gpu_energy_joules",
    "output_token_energy_joules",
    "cpu_energy_joules",
)
_WHY = {
    "named": "as named",
    "processes": "used by its processes",
    "CUDA_VISIBLE_DEVICES": "from CUDA_VISIBLE_DEVICES",
    "all": "all there are",
}
_NOTABLE_WAIT_SECONDS = 0.05
_WIDE_COLUMNS = 120


def results(
    records: Sequence[Record], headline: Sequence[str], width: int
) -> Iterator[RenderableType]:
    """One table of the runs just made, and under it whatever a reader must know about them."""
    measured = [r for r in records if r.status != "failed" and r.metrics.keys() & set(headline)]
    metrics = [m for m in headline if any(m in record.metrics for record in measured)]
    if measured:
        yield from _figure_table(measured, metrics, width)
        stats = [r.metrics[m] for r in measured for m in metrics if m in r.metrics]
        if any(map(_margin, stats)):
            yield plain("± is the 95% interval of the mean over the repeats.", "dim")
        if any(_ESTIMATED in (record.sources or {}).values() for record in measured):
            yield plain(
                "~ is the server's own estimate, where its processes could not be measured.", "dim"
            )
    yield from notes(records)


def notes(records: Sequence[Record]) -> Iterator[Text]:
    """Failures, the hardware's figures and the findings."""
    for record in records:
        yield from _remarks(record)
        yield from _hardware(record, f"{record.subject} ({record.case}): " * (len(records) > 1))


def run_list(records: Sequence[Record], waiting: Container[str], width: int) -> Table:
    wide = width >= _WIDE_COLUMNS
    table = new_table("Run", "Status", "Kind", "Subject", *(("Case", "Host") * wide), "Result")
    table.columns[0].no_wrap = table.columns[-1].no_wrap = True
    for record in records:
        status = plain(record.status, _STATUS_STYLES[record.status])
        first = (
            next(iter(headlines(record) or record.metrics), None) if record.status == "ok" else None
        )
        table.add_row(
            plain(record.run_id + "*" * (record.run_id in waiting)),
            status,
            plain(record.kind),
            plain(f"{record.subject} ({record.variant})" if record.variant else record.subject),
            *((plain(record.case), plain(record.hostname)) * wide),
            plain(figure(record, first) if first else ""),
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
    table = new_table("Metric", "Value", "95% interval", "Min", "Max", "n", numbers=True)
    for metric, stat in record.metrics.items():
        low, high, least, most = (
            "" if value is None else format_metric(metric, value)
            for value in (stat.ci_low, stat.ci_high, stat.min, stat.max)
        )
        interval = f"{low} to {high}" if low and high else ""
        count = "" if stat.n is None else str(stat.n)
        table.add_row(describe(metric).title, figure(record, metric), interval, least, most, count)
    yield ""
    yield table
    sections = {"Tags": record.tags, "Parameters": record.params, "Inventory": record.inventory}
    for title, section in sections.items():
        if section:
            yield Text(f"\n{title}", "bold")
            yield pairs(dict(_flatten(section)))
    yield ""
    yield from _hardware(record, "")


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


def _flatten(value: Any) -> Iterator[tuple[str, Any]]:
    for path, item in flatten(value):
        is_size = path.endswith("_bytes") and isinstance(item, int)
        yield path, format_metric(path, item) if is_size else item


def is_estimated(record: Record, metric: str) -> bool:
    return (record.sources or {}).get(metric) in {_ESTIMATED, _INTEGRATED, "tokenizer", "chunks"}


def figure(record: Record, metric: str, stat: str = "value") -> str:
    """With ~ before an estimate, and - for what is unknown."""
    if (value := figure_of(record, metric, stat)) is None:
        return "-"
    return "~" * is_estimated(record, metric) + format_metric(metric, value)


def _figure_table(records: Sequence[Record], metrics: Sequence[str], width: int) -> Iterator[Text]:
    """Laid out by hand: where a name does not fit beside its figures, it gets a line above them."""
    titles = [describe(metric).title for metric in metrics]
    values = [[figure(r, m) for m in metrics] for r in records]
    margins = [[_margin(r.metrics[m]) if m in r.metrics else "" for m in metrics] for r in records]
    widths = [max(map(len, column)) for column in zip(titles, *values, *margins, strict=True)]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= width else " "
    figures_width = sum(widths) + len(gap) * (len(widths) - 1)
    names = [(plain(r.subject, "bold"), plain(r.case, "dim")) for r in records]
    name_width = max(name.cell_len for pair in names for name in pair) + len(gap)
    beside = name_width + figures_width <= width

    def line(name: Text, cells: Sequence[str], style: str = "") -> Text:
        figures = Text(gap.join(map(str.rjust, cells, widths)).rstrip(), style)
        return (
            Text.assemble(name, " " * (name_width - name.cell_len), figures) if beside else figures
        )

    yield line(Text("Run", "bold"), titles, "bold")
    yield Text("─" * (figures_width + beside * name_width))
    for (subject, case), value_row, margin_row in zip(names, values, margins, strict=True):
        if not beside:
            yield Text.assemble(subject, "  ", case)
        yield line(subject, value_row)
        yield line(case, margin_row, "dim")


def _margin(stat: Stat) -> str:
    if stat.ci_high is None or not stat.value:
        return ""
    return f"±{(stat.ci_high - stat.value) / abs(stat.value):.1%}"


def _hardware(record: Record, prefix: str) -> Iterator[Text]:
    """Which GPUs the figures cover and what those did, then the findings."""
    telemetry = telemetry_of(record)
    shown = [f"{describe(m).title} {figure(record, m)}" for m in _HARDWARE if m in record.metrics]
    chosen = [
        f"GPU {','.join(str(gpu.index) for gpu in node.chosen)}"
        f"{f' of {node.hostname}' * (len(telemetry.nodes) > 1)} ({_WHY[node.workload_gpus_reason]})"
        for node in telemetry.nodes
        if node.workload_gpus and node.workload_gpus_reason in _WHY
    ]
    if shown:
        integrated = _INTEGRATED in (record.sources or {}).values()
        note = " ~ is summed from power readings." * integrated
        yield plain(f"{prefix}{', '.join(shown)}{' on ' * bool(chosen)}{'; '.join(chosen)}.{note}")
    for problem in telemetry.problems:
        yield plain(prefix + problem, "yellow")
    for finding in record.findings or ():
        style = "red" if finding.severity == "error" else "yellow"
        yield plain(f"{prefix}[{finding.code}] {finding.message}", style)


def _remarks(record: Record) -> Iterator[Text]:
    name = f"{record.subject} ({record.case})"
    if record.status == "failed":
        yield plain(f"{name} failed: {record.error}", "red")
        return
    if record.status == "interrupted":
        yield plain(f"{name} was interrupted; what it had measured is kept.", "yellow")
    wait, first = (
        record.metrics.get(f"{m}_seconds", Stat(0)).value for m in ("server_wait", "ttft")
    )
    if wait > max(_NOTABLE_WAIT_SECONDS, first / 5):
        spent = format_metric("server_wait_seconds", wait)
        yield plain(
            f"{name}: {spent} of the first token was a wait. Is the server shared?", "yellow"
        )
    if invalid := (record.params or {}).get("invalid_samples"):
        reasons = ", ".join(f"{count} {why.replace('_', ' ')}" for why, count in invalid.items())
        yield plain(f"{name}: samples left out: {reasons}.", "yellow")
