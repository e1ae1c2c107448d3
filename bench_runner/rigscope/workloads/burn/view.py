"""A burn-in's figures, with a line for each device."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from rigscope.run.notes import notes
from rigscope.terminal.console import plain
from rigscope.workloads.burn.report import BurnReport, DeviceReport, report_in
from rigscope.workloads.burn.rounds import METRICS
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric, format_quantity

_COLUMNS = {"matmul": "Matrix", "bandwidth": "Memory", "upload": "From host"}
_MOST_LINES = 32


def view(records: Sequence[Record], _width: int) -> Iterator[RenderableType]:
    for record in records:
        yield from figures(record)
    yield from notes(records)


def figures(record: Record) -> Iterator[Text]:
    report = report_in(record.params)
    if not any(device.speeds for device in report.devices):
        return
    models = ", ".join(dict.fromkeys(device.model for device in report.devices if device.model))
    seconds = format_metric("duration_seconds", record.metrics["duration_seconds"].value)
    yield plain(f"Burn-in of {counted(len(report.devices), 'device')} for {seconds}", "bold")
    yield plain(models, "dim")
    yield from _table(report)
    if len(report.devices) > _MOST_LINES:
        yield plain(f"These are the {_MOST_LINES} slowest devices. --json lists all.", "dim")
    if any(device.peaks for device in report.devices):
        yield plain("A percentage is the share of the device's nominal peak.", "dim")
    if stat := record.metrics.get(METRICS["all_reduce"]):
        yield plain(f"All-reduce bus bandwidth: {format_quantity(stat.value, 'bytes/s')}")


def _table(report: BurnReport) -> Iterator[Text]:
    devices = report.devices
    if len(devices) > _MOST_LINES:
        devices = sorted(devices, key=lambda device: device.speeds.get("matmul", 0))[:_MOST_LINES]
    tests = [test for test in _COLUMNS if any(test in device.speeds for device in devices)]
    rows = [["Device", *(_COLUMNS[test] for test in tests), "Tested", "Wrong"]]
    rows += [
        [
            report.name_of(device),
            *(_speed(device, test) for test in tests),
            format_quantity(device.tested_bytes, "bytes"),
            "failed" if device.failure else f"{sum(device.wrong_values.values()):,}",
        ]
        for device in devices
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        line = "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        yield plain(line, "bold" if name == "Device" else "")


def _speed(device: DeviceReport, test: str) -> str:
    if (speed := device.speeds.get(test)) is None:
        return "-"
    share = f" {speed / device.peaks[test]:.0%}" if test in device.peaks else ""
    return format_metric(METRICS[test], speed) + share
