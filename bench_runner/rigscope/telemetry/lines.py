"""Makes the lines of `telemetry.jsonl` from the probes' readings, and reads a run's lines back."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from rigscope.telemetry.decoding import NO_INDEX, NOT_A_SAMPLE, OnProblem, decode_lines
from rigscope.telemetry.table import (
    LOCAL,
    SOURCES,
    WORD_BYTES,
    GpuLine,
    HostLine,
    Line,
    PortLine,
    ProcessLine,
    Source,
    TreeLine,
)
from rigscope_exporter.probes.readings import Reading, Sample, Snapshot, devices_with

__all__ = [
    "LOCAL",
    "GpuLine",
    "HostLine",
    "Line",
    "PortLine",
    "ProcessLine",
    "TreeLine",
    "UnchangedCounters",
    "add_plain_fields",
    "add_run_fields",
    "fill",
    "measured_lines",
]

_HCA_FAULTS = ("hca_errors_total", "hca_discards_total", "hca_retransmit_events_total")


def measured_lines(path: Path, on_problem: OnProblem = lambda _line, _what: None) -> Iterator[Line]:
    """Each source's lines from its `begin` mark to its `end` mark."""
    measuring = set()
    with path.open("rb") as file:
        for number, line in decode_lines(file, on_problem):
            if math.isnan(line.monotonic):
                on_problem(number, NOT_A_SAMPLE)
                continue
            if line.mark == "begin":
                measuring.add(line.source)
            if line.source in measuring:
                line.gpus = [gpu for gpu in line.gpus if gpu.index != NO_INDEX]
                yield line
            if line.mark == "end":
                measuring.discard(line.source)


class UnchangedCounters:
    """Removes from one source's lines the port counters that have not changed."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, object]] = {}

    def drop(self, line: Line) -> Line:
        last, self._last = self._last, {n: (p.faults, p.congestion) for n, p in line.hcas.items()}
        if line.mark is None:
            for name, port in line.hcas.items():
                if last.get(name) == self._last[name]:
                    port.faults, port.congestion = {}, {}
        return line


def fill(line: Line, snapshot: Snapshot) -> Line:
    line.gpus = list(map(_gpu_line, devices_with(snapshot, "gpu")))
    ports = devices_with(snapshot, "port")
    line.hcas = {f"{p.labels['device']}/{p.labels['port']}": _port_line(p) for p in ports}
    line.host = _host_line(snapshot["host"].devices if "host" in snapshot else [])
    return line


def add_plain_fields(line: Line) -> Line:
    """Adds the fields that sysfs and nvidia-smi use. A one-port adapter is named without port."""
    for gpu in line.gpus:
        read_at = datetime.fromtimestamp(
            line.wall_time + gpu.monotonic - line.monotonic
        ).astimezone()
        gpu.timestamp = f"{read_at:%Y/%m/%d %H:%M:%S.%f}"[:-3]
    for port in line.hcas.values():
        port.port_xmit_data, port.port_rcv_data = (
            None if count is None else int(count) // WORD_BYTES
            for count in (port.transmit_bytes, port.receive_bytes)
        )
        port.port_xmit_wait = port.congestion.pop("port_xmit_wait", None)
        port.port_rcv_errors = port.faults.get("port_rcv_errors")
        port.port_xmit_discards = port.faults.get("port_xmit_discards")
    ports = Counter(adapters := [name.partition("/")[0] for name in line.hcas])
    named = zip(adapters, line.hcas.items(), strict=True)
    line.hcas = {adapter if ports[adapter] == 1 else name: p for adapter, (name, p) in named}
    return line


def add_run_fields(line: Line) -> Line:
    """The reverse of `add_plain_fields`, for a sampler that writes only the plain fields."""
    if math.isnan(line.monotonic):
        line.monotonic = line.wall_time
    line.gpus = [gpu for gpu in line.gpus if gpu.index != NO_INDEX]
    devices: list[GpuLine | PortLine] = [*line.gpus, *line.hcas.values()]
    for device in devices:
        if math.isnan(device.monotonic):
            device.monotonic = line.monotonic
    widest = max((gpu.pcie_width or 0 for gpu in line.gpus), default=0)
    for gpu in line.gpus:
        gpu.pcie_max_width = gpu.pcie_max_width or widest or None
    for port in line.hcas.values():
        _add_port_fields(port)
    return line


def _add_port_fields(port: PortLine) -> None:
    if port.up is None:
        port.up = True
    if port.transmit_bytes is None and port.port_xmit_data is not None:
        port.transmit_bytes = WORD_BYTES * port.port_xmit_data
    if port.receive_bytes is None and port.port_rcv_data is not None:
        port.receive_bytes = WORD_BYTES * port.port_rcv_data
    for counters, name in (
        (port.faults, "port_rcv_errors"),
        (port.faults, "port_xmit_discards"),
        (port.congestion, "port_xmit_wait"),
    ):
        if (count := getattr(port, name)) is not None:
            counters.setdefault(name, int(count))


class _Samples:
    """The samples of some devices, found by metric and by label name."""

    def __init__(self, *devices: Reading) -> None:
        self._by_metric: dict[str, list[Sample]] = defaultdict(list)
        for device in devices:
            for sample in chain(device.samples, device.slow_samples, device.events):
                self._by_metric[sample.metric].append(sample)

    def value(self, metric: str) -> float | None:
        samples = self._by_metric.get(metric)
        return samples[-1].value if samples else None

    def by_label(self, metric: str, label: str) -> dict[str, float]:
        samples = self._by_metric.get(metric, ())
        return {sample.labels[label]: sample.value for sample in samples if label in sample.labels}

    def table_fields(self, part: type[msgspec.Struct]) -> dict[str, Any]:
        return {field: self._stored_value(source) for field, source in SOURCES[part].items()}

    def _stored_value(self, source: Source) -> float | None:
        for labels in source.labels:
            for sample in self._by_metric.get(source.metric, ()):
                if labels.items() <= sample.labels.items():
                    return source.stored(sample.value)
        return None


def _gpu_line(gpu: Reading) -> GpuLine:
    samples = _Samples(gpu)
    fields = samples.table_fields(GpuLine)
    vendor = gpu.label("gpu_info", "vendor")
    throttled = samples.by_label("gpu_throttled", "reason")
    return GpuLine(
        index=int(gpu.labels["gpu"]),
        uuid=gpu.labels["uuid"],
        monotonic=gpu.monotonic,
        error=gpu.error,
        unread=gpu.unread,
        vendor=vendor,
        energy_integrated=bool(samples.value("gpu_energy_integrated")),
        throttled=[reason for reason, active in throttled.items() if active],
        nvlinks_up=int(sum(samples.by_label("gpu_nvlink_up", "link").values())),
        xids=samples.by_label("gpu_xid_errors_total", "xid"),
        mig_uuids=list(samples.by_label("gpu_mig_info", "mig_uuid")),
        integrated=bool(samples.value("gpu_apu_info")),
        pci_address=gpu.label("gpu_info", "pci_address") if vendor == "amd" else None,
        rocm_numbers=list(map(int, samples.by_label("gpu_rocm_info", "number"))),
        **fields,
    )


def _port_line(port: Reading) -> PortLine:
    samples = _Samples(port)
    faults: dict[str, float] = {}
    for metric in _HCA_FAULTS:
        faults |= samples.by_label(metric, "counter")
    congestion = samples.by_label("hca_congestion_events_total", "counter")
    for counters, name, metric in (
        (faults, "link_downed", "hca_link_downed_total"),
        (congestion, "port_xmit_wait", "hca_transmit_wait_ticks_total"),
    ):
        if (count := samples.value(metric)) is not None:
            counters[name] = count
    return PortLine(
        monotonic=port.monotonic,
        up=None if (up := samples.value("hca_up")) is None else bool(up),
        faults=faults,
        congestion=congestion,
        **samples.table_fields(PortLine),
    )


def _host_line(parts: list[Reading]) -> HostLine:
    samples = _Samples(*parts)
    modes = samples.by_label("host_cpu_seconds_total", "mode")
    busy = sum(seconds for mode, seconds in modes.items() if mode not in {"idle", "iowait"})
    swapped = samples.by_label("host_swapped_bytes_total", "direction")
    return HostLine(
        cpu_busy_seconds=round(busy, 2) if modes else None,
        cpu_all_seconds=round(sum(modes.values()), 2) if modes else None,
        swapped_bytes=sum(swapped.values()) if swapped else None,
        **samples.table_fields(HostLine),
    )
