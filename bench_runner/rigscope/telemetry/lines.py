"""A line of `telemetry.jsonl`: one node at one moment. Counters are raw, and unknown is absent."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec

from rigscope.telemetry.ranges import GPU_RANGES, PROCESS_RANGES, drop_impossible
from rigscope_exporter.probes.ranges import if_possible
from rigscope_exporter.probes.readings import Reading, Snapshot, devices_with
from rigscope_exporter.records.units import MEBIBYTE

LOCAL = "local"
WORD_BYTES = 4  # the unit of port_xmit_data and port_rcv_data
Mark = Literal["begin", "end"]  # of the measured part

_STANDING_FAULTS = ("gpu_remap_pending", "gpu_remap_failed", "gpu_recovery_action")
_HCA_FAULTS = {"hca_errors_total", "hca_discards_total", "hca_retransmit_events_total"}


class _Struct(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class ProcessLine(_Struct):
    pid: int
    # `unknown` is a PID that is not to be found here; `container` is one in another container.
    owner: Literal["workload", "other", "container", "unknown"]
    command: str = ""
    memory_mib: float | None = None
    util_pct: float | None = None

    def __post_init__(self) -> None:
        drop_impossible(self, PROCESS_RANGES)


class GpuLine(_Struct):
    index: int
    uuid: str
    monotonic: float  # when it was read, on its own node's clock
    timestamp: str | None = None  # the same as nvidia-smi writes it; only from `sample`
    error: str | None = None
    vendor: str | None = None
    gpu_util_pct: float | None = None
    memory_used_mib: float | None = None
    memory_total_mib: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    energy_j: float | None = None
    energy_integrated: bool = False
    temperature_c: float | None = None
    sm_clock_mhz: float | None = None
    max_sm_clock_mhz: float | None = None
    pcie_gen: float | None = None
    pcie_max_gen: float | None = None
    pcie_width: float | None = None
    pcie_max_width: float | None = None
    throttled: list[str] = []
    ecc_uncorrected: float | None = None
    needs_service: bool = False  # for a memory fault or a recovery, however old
    nvlinks_up: int = 0
    xids: dict[str, float] = {}
    mig_uuids: list[str] = []
    processes: list[ProcessLine] = []
    # Only for AMD.
    integrated: bool = False
    pci_address: str | None = None
    rocm_numbers: list[int] = []

    def __post_init__(self) -> None:
        """Decoding calls this too, so it covers recordings that are already stored."""
        drop_impossible(self, GPU_RANGES)
        if self.memory_total_mib and (self.memory_used_mib or 0) > self.memory_total_mib:
            self.memory_used_mib = None


class PortLine(_Struct):
    monotonic: float
    up: bool | None = None
    rate_bytes_per_second: float | None = None
    transmit_bytes: int | float | None = None
    receive_bytes: int | float | None = None
    # By sysfs name. Only at a mark or after a change: they would be most of the file.
    faults: dict[str, int | float] = {}
    congestion: dict[str, int | float] = {}
    # Only from `sample`, and in every line.
    port_xmit_data: int | float | None = None
    port_rcv_data: int | float | None = None
    port_xmit_wait: int | float | None = None
    port_rcv_errors: int | float | None = None
    port_xmit_discards: int | float | None = None


class HostLine(_Struct):
    cpus: float | None = None
    cpu_busy_seconds: float | None = None  # steal included
    cpu_all_seconds: float | None = None
    memory_available_bytes: float | None = None
    swapped_bytes: float | None = None  # in plus out
    cpu_energy_j: float | None = None


class TreeLine(_Struct):
    cpu_seconds: float
    observer_cpu_seconds: float  # of rigscope's own processes
    rss_bytes: int
    gpu_variables: list[dict[str, str]] = []  # each set that its processes have had


class Line(_Struct):
    source: str  # LOCAL, or an exporter's URL
    hostname: str
    wall_time: float
    monotonic: float  # on the recorder's clock
    mark: Mark | None = None
    gpus: list[GpuLine] = []
    hcas: dict[str, PortLine] = {}  # by device/port
    host: HostLine = msgspec.field(default_factory=HostLine)
    workload: TreeLine | None = None


def measured_lines(path: Path) -> Iterator[Line]:
    """Each source's lines from its `begin` to its `end`. One that was cut short is skipped."""
    decode, measuring = msgspec.json.Decoder(Line).decode, set()
    with path.open("rb") as file:
        for text in file:
            try:
                line = decode(text)
            except (msgspec.DecodeError, UnicodeError):
                continue
            if line.mark == "begin":
                measuring.add(line.source)
            if line.source in measuring:
                yield line
            if line.mark == "end":
                measuring.discard(line.source)


class Repeats:
    """Takes out of one source's lines the counters that have not changed."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, object]] = {}

    def drop(self, line: Line) -> Line:
        last, self._last = self._last, {n: (p.faults, p.congestion) for n, p in line.hcas.items()}
        for name, port in line.hcas.items() if line.mark is None else ():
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
    """The names that sysfs and nvidia-smi use. An adapter with one port goes by its own name."""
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


class _Values:
    """A device's samples by name, and by the value of their first label."""

    def __init__(self, *devices: Reading) -> None:
        self.plain: dict[str, float] = {}
        self.labelled: dict[str, dict[str, float]] = defaultdict(dict)
        for device in devices:
            for sample in chain(device.samples, device.slow_samples, device.events):
                if sample.labels:
                    self.labelled[sample.metric][next(iter(sample.labels.values()))] = sample.value
                else:
                    self.plain[sample.metric] = sample.value


def _per(value: float | None, unit: float) -> float | None:
    return None if value is None else round(value / unit, 3)


def _gpu_line(gpu: Reading) -> GpuLine:
    values = _Values(gpu)
    get, labelled = values.plain.get, values.labelled
    clocks, maxima = labelled["gpu_clock_hertz"], labelled["gpu_clock_max_hertz"]
    errors = labelled["gpu_ecc_errors_total"]
    uncorrected = if_possible("gpu_ecc_errors_total", errors.get("uncorrected"))
    vendor = gpu.label("gpu_info", "vendor")
    instances = chain(gpu.samples, gpu.slow_samples) if labelled["gpu_mig_info"] else ()
    return GpuLine(
        index=int(gpu.labels["gpu"]),
        uuid=gpu.labels["uuid"],
        monotonic=gpu.monotonic,
        error=gpu.error,
        vendor=vendor,
        gpu_util_pct=_per(get("gpu_utilization_ratio"), 0.01),
        memory_used_mib=_per(get("gpu_memory_used_bytes"), MEBIBYTE),
        memory_total_mib=_per(get("gpu_memory_total_bytes"), MEBIBYTE),
        power_w=get("gpu_power_watts"),
        power_limit_w=get("gpu_power_limit_watts"),
        energy_j=get("gpu_energy_joules_total"),
        energy_integrated=bool(get("gpu_energy_integrated")),
        temperature_c=get("gpu_temperature_celsius"),
        sm_clock_mhz=_per(clocks.get("sm", clocks.get("graphics")), 1e6),
        max_sm_clock_mhz=_per(maxima.get("sm"), 1e6),
        pcie_gen=get("gpu_pcie_generation"),
        pcie_max_gen=get("gpu_pcie_max_generation"),
        pcie_width=get("gpu_pcie_width"),
        pcie_max_width=get("gpu_pcie_max_width"),
        throttled=[reason for reason, active in labelled["gpu_throttled"].items() if active],
        ecc_uncorrected=uncorrected,
        needs_service=any((uncorrected, *map(get, _STANDING_FAULTS))),
        nvlinks_up=int(sum(labelled["gpu_nvlink_up"].values())),
        xids=labelled["gpu_xid_errors_total"],
        mig_uuids=[s.labels["mig_uuid"] for s in instances if "mig_uuid" in s.labels],
        integrated=bool(get("gpu_apu_info")),
        pci_address=gpu.label("gpu_info", "pci_address") if vendor == "amd" else None,
        rocm_numbers=list(map(int, labelled["gpu_rocm_info"])),
    )


def _port_line(port: Reading) -> PortLine:
    values = _Values(port)
    get = values.plain.get
    faults = {k: v for metric in _HCA_FAULTS for k, v in values.labelled[metric].items()}
    congestion = values.labelled["hca_congestion_events_total"]
    for counters, name, metric in (
        (faults, "link_downed", "hca_link_downed_total"),
        (congestion, "port_xmit_wait", "hca_transmit_wait_ticks_total"),
    ):
        if (count := get(metric)) is not None:
            counters[name] = count
    return PortLine(
        monotonic=port.monotonic,
        up=None if (up := get("hca_up")) is None else bool(up),
        rate_bytes_per_second=get("hca_rate_bytes_per_second"),
        transmit_bytes=get("hca_transmit_bytes_total"),
        receive_bytes=get("hca_receive_bytes_total"),
        faults=faults,
        congestion=congestion,
    )


def _host_line(parts: list[Reading]) -> HostLine:
    values = _Values(*parts)
    get, modes = values.plain.get, values.labelled["host_cpu_seconds_total"]
    busy = sum(seconds for mode, seconds in modes.items() if mode not in {"idle", "iowait"})
    swapped = values.labelled["host_swapped_bytes_total"]
    return HostLine(
        cpus=get("host_cpus"),
        cpu_busy_seconds=round(busy, 2) if modes else None,
        cpu_all_seconds=round(sum(modes.values()), 2) if modes else None,
        memory_available_bytes=get("host_memory_available_bytes"),
        swapped_bytes=sum(swapped.values()) if swapped else None,
        cpu_energy_j=get("host_cpu_energy_joules_total"),
    )
