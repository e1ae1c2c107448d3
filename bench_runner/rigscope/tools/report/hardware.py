"""The charts of a run's telemetry."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from rigscope.telemetry.lines import Line, measured_lines
from rigscope.tools.report.charts import Axis, Chart, Series, lines
from rigscope_exporter.records.catalogue import Unit
from rigscope_exporter.records.units import MEBIBYTE

_MOST_POINTS = 240
# fmt: off
_CHARTS: dict[str, tuple[str, Unit]] = {
    "GPU utilisation": ("A dip means that the GPU waited for work.", "ratio"),
    "GPU clock, MHz": ("A busy GPU whose clock drops is being throttled.", "number"),
    "GPU power, W": ("The power that each GPU draws.", "number"),
    "GPU temperature, °C": ("A GPU that is much hotter than the others is badly cooled.", "number"),
    "GPU memory": ("The memory that all processes use together.", "bytes"),
    "CPU utilisation": ("The mean over all CPUs of the machine.", "ratio"),
    "RDMA traffic": ("Sent and received together, for each port.", "bytes/s"),
}
# fmt: on


def telemetry_charts(path: Path) -> Iterator[Chart]:
    points: dict[str, dict[tuple[str, str], list[tuple[float, float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    latest: dict[str, Line] = {}
    start, step_seconds, count = None, 0.0, 0
    with suppress(OSError):
        for line in measured_lines(path):
            start, before = start or line.monotonic, latest.get(line.source)
            if before and line.monotonic - before.monotonic < step_seconds:
                continue
            latest[line.source], count = line, count + 1
            if count % (4 * _MOST_POINTS * len(latest)) == 0:  # skip samples of a long run
                step_seconds = (line.monotonic - start) / _MOST_POINTS
            for title, name, value in _values(line, before):
                points[title][line.hostname, name].append((line.monotonic - start, value))
    for title, (caption, unit) in _CHARTS.items():
        series = [
            Series(f"{host} {name}".strip() if len(latest) > 1 else name, *_downsampled(own))
            for (host, name), own in points[title].items()
            if len(own) > 1 and any(value for _, value in own)
        ]
        if series:
            yield lines(
                (title, caption),
                Axis("Time since measuring began", "seconds"),
                Axis("", unit),
                series,
            )


def _downsampled(points: list[tuple[float, float]]) -> tuple[list[float], list[float]]:
    means = np.array(
        [part.mean(0) for part in np.array_split(np.array(points), min(len(points), _MOST_POINTS))]
    )
    return means[:, 0].tolist(), means[:, 1].tolist()


def _values(line: Line, before: Line | None) -> Iterator[tuple[str, str, float]]:
    for gpu in line.gpus:
        values = (
            gpu.gpu_util_pct,
            gpu.sm_clock_mhz,
            gpu.power_w,
            gpu.temperature_c,
            gpu.memory_used_mib,
        )
        for title, value, unit in zip(_CHARTS, values, (0.01, 1, 1, 1, MEBIBYTE), strict=False):
            if value is not None:
                yield title, f"GPU {gpu.index}", value * unit
    if before is None:
        return
    busy = _increase(before.host.cpu_busy_seconds, line.host.cpu_busy_seconds)
    if busy is not None and (
        whole := _increase(before.host.cpu_all_seconds, line.host.cpu_all_seconds)
    ):
        yield "CPU utilisation", "", busy / whole
    for name, port in line.hcas.items():
        if (old := before.hcas.get(name)) and (seconds := _increase(old.monotonic, port.monotonic)):
            sent = _increase(old.transmit_bytes, port.transmit_bytes)
            received = _increase(old.receive_bytes, port.receive_bytes)
            if sent is not None and received is not None:
                yield "RDMA traffic", name, (sent + received) / seconds


def _increase(old: float | None, new: float | None) -> float | None:
    return None if old is None or new is None or new < old else new - old
