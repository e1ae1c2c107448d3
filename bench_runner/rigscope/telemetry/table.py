"""The telemetry table: the fields of a line in `telemetry.jsonl`, and where each comes from.

A line describes one node at one moment. Counters are stored raw, and an unknown value is absent.

To record another reading, add one field with a `Source` here. It is then sampled, range-checked
and decoded. A GPU's reading is also summarised, into the `GpuSummary` fields that its row names.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

import msgspec

from rigscope_exporter.health.verdict import Problem
from rigscope_exporter.probes.ranges import RANGES, Range
from rigscope_exporter.probes.readings import Unread
from rigscope_exporter.records.units import MEBIBYTE

LOCAL = "local"
WORD_BYTES = 4  # the unit of port_xmit_data and port_rcv_data
LARGEST_READING = 2.0**64  # no counter holds more, and sums of larger numbers could overflow
Mark = Literal["begin", "end"]  # of the measured part

_Number = float | None
_Count = int | float | None


class Source(NamedTuple):
    """One row of the table."""

    metric: str  # the exporter's
    unit: float = 1  # the stored field's unit, in the metric's units
    labels: tuple[Mapping[str, str], ...] = ({},)  # of the sample to take, the preferred first
    # The summary's fields for the mean over time, and the highest and the last value.
    mean: str | None = None
    peak: str | None = None
    last: str | None = None

    @property
    def range(self) -> Range:
        """The possible values, in the stored unit."""
        least, most = RANGES.get(self.metric, (0, LARGEST_READING))
        return least / self.unit, most / self.unit

    def stored(self, value: float | None) -> float | None:
        """A value of the metric in the stored unit, or None if the value is impossible."""
        least, most = RANGES.get(self.metric, (0, LARGEST_READING))
        if value is None or not least <= value <= most:
            return None
        return value if self.unit == 1 else round(value / self.unit, 3)


class _Struct(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class ProcessLine(_Struct):
    pid: int
    # `unknown`: no process here has that PID. `container`: the process is in another container.
    owner: Literal["workload", "other", "container", "unknown"]
    command: str = ""
    memory_mib: Annotated[_Number, Source("gpu_process_memory_bytes", MEBIBYTE)] = None
    util_pct: Annotated[_Number, Source("gpu_utilization_ratio", 0.01)] = None


# fmt: off
class GpuLine(_Struct):
    index: int
    uuid: str
    monotonic: float  # when it was read, on its own node's clock
    timestamp: str | None = None  # the same time as nvidia-smi writes it; only from `sample`
    error: str | None = None
    unread: Unread | None = None  # set beside `error` if the GPU is not at fault
    vendor: str | None = None
    gpu_util_pct: Annotated[_Number, Source(
        "gpu_utilization_ratio", 0.01, mean="utilization_ratio", peak="peak_utilization_ratio",
    )] = None
    memory_used_mib: Annotated[_Number, Source(
        "gpu_memory_used_bytes", MEBIBYTE, peak="peak_memory_bytes",
    )] = None
    memory_total_mib: Annotated[_Number, Source(
        "gpu_memory_total_bytes", MEBIBYTE, last="memory_total_bytes",
    )] = None
    power_w: Annotated[_Number, Source(
        "gpu_power_watts", mean="power_watts", peak="peak_power_watts",
    )] = None
    power_limit_w: Annotated[_Number, Source(
        "gpu_power_limit_watts", last="power_limit_watts",
    )] = None
    max_power_limit_w: Annotated[_Number, Source(
        "gpu_power_max_limit_watts", last="max_power_limit_watts",
    )] = None
    energy_j: Annotated[_Number, Source("gpu_energy_joules_total")] = None
    energy_integrated: bool = False
    temperature_c: Annotated[_Number, Source(
        "gpu_temperature_celsius", peak="peak_temperature_celsius",
    )] = None
    sm_clock_mhz: Annotated[_Number, Source(
        "gpu_clock_hertz", 1e6, ({"clock": "sm"}, {"clock": "graphics"}), mean="clock_hertz",
    )] = None
    max_sm_clock_mhz: Annotated[_Number, Source(
        "gpu_clock_max_hertz", 1e6, ({"clock": "sm"},), last="max_clock_hertz",
    )] = None
    pcie_gen: Annotated[_Number, Source("gpu_pcie_generation")] = None
    pcie_max_gen: Annotated[_Number, Source("gpu_pcie_max_generation")] = None
    pcie_width: Annotated[_Number, Source("gpu_pcie_width")] = None
    pcie_max_width: Annotated[_Number, Source("gpu_pcie_max_width")] = None
    throttled: list[str] = []
    ecc_uncorrected: Annotated[_Number, Source(
        "gpu_ecc_errors_total", labels=({"type": "uncorrected"},),
    )] = None
    nvlinks_up: int = 0
    xids: dict[str, float] = {}
    mig_uuids: list[str] = []
    processes: list[ProcessLine] = []
    # Only for AMD.
    integrated: bool = False
    pci_address: str | None = None
    rocm_numbers: list[int] = []

    def __post_init__(self) -> None:
        if self.memory_total_mib and (self.memory_used_mib or 0) > self.memory_total_mib:
            self.memory_used_mib = None
# fmt: on


class PortLine(_Struct):
    monotonic: float
    up: bool | None = None
    rate_bytes_per_second: Annotated[_Number, Source("hca_rate_bytes_per_second")] = None
    transmit_bytes: Annotated[_Count, Source("hca_transmit_bytes_total")] = None
    receive_bytes: Annotated[_Count, Source("hca_receive_bytes_total")] = None
    # By sysfs name. Written only at a mark or after a change, or they would be most of the file.
    faults: dict[str, int | float] = {}
    congestion: dict[str, int | float] = {}
    # Only from `sample`, which writes them in every line.
    port_xmit_data: _Count = None
    port_rcv_data: _Count = None
    port_xmit_wait: _Count = None
    port_rcv_errors: _Count = None
    port_xmit_discards: _Count = None


class HostLine(_Struct):
    cpus: Annotated[_Number, Source("host_cpus")] = None
    cpu_busy_seconds: _Number = None  # steal time included
    cpu_all_seconds: _Number = None
    memory_available_bytes: Annotated[_Number, Source("host_memory_available_bytes")] = None
    swapped_bytes: _Number = None  # in plus out
    cpu_energy_j: Annotated[_Number, Source("host_cpu_energy_joules_total")] = None


class TreeLine(_Struct):
    cpu_seconds: float
    observer_cpu_seconds: float  # of rigscope's own processes
    rss_bytes: int
    gpu_variables: list[dict[str, str]] = []  # each set of variables that its processes have had


class HealthLine(_Struct):
    problems: list[Problem] = []
    checked: list[str] = []  # the checks that could look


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
    health: HealthLine | None = None  # written only at a mark or after a change


# For each part of a line: its fields that have a source.
SOURCES: dict[type[msgspec.Struct], dict[str, Source]] = {
    part: {
        field: hint.__metadata__[0]
        for field, hint in part.__annotations__.items()
        if hasattr(hint, "__metadata__")
    }
    for part in (ProcessLine, GpuLine, PortLine, HostLine)
}


def number_ranges(part: type[msgspec.Struct]) -> dict[str, Range]:
    """The possible values of each optional number in a part of a line."""
    hints = part.__annotations__.items()
    ranges = {field: (0.0, LARGEST_READING) for field, hint in hints if hint in (_Number, _Count)}
    return ranges | {field: source.range for field, source in SOURCES[part].items()}
