"""What a record says about the hardware during the measured part. None is unknown."""

import msgspec


class _Struct(msgspec.Struct, kw_only=True, omit_defaults=True):
    pass


class Throttle(_Struct, kw_only=True):
    share: float  # of the measured time
    clock_hertz: float | None = None  # the mean while throttled


class ForeignProcess(_Struct, kw_only=True):
    """A process on the GPU that is not the workload's."""

    command: str
    in_other_container: bool = False
    peak_memory_bytes: float | None = None
    utilization_ratio: float | None = None  # over the whole run


class GpuSummary(_Struct, kw_only=True):
    index: int
    uuid: str = ""
    vendor: str | None = None
    mig_uuids: list[str] = []
    seconds: float = 0  # for which it was sampled
    utilization_ratio: float | None = None
    peak_utilization_ratio: float | None = None
    peak_memory_bytes: float | None = None
    memory_total_bytes: float | None = None
    power_watts: float | None = None
    peak_power_watts: float | None = None
    power_limit_watts: float | None = None
    max_power_limit_watts: float | None = None
    energy_joules: float | None = None  # only if it was seen from start to end
    energy_integrated: bool = False
    peak_temperature_celsius: float | None = None
    clock_hertz: float | None = None
    max_clock_hertz: float | None = None
    thermal: Throttle | None = None
    power_cap: Throttle | None = None
    loaded_seconds: float = 0
    narrow_link_seconds: float = 0  # of the loaded time, with PCIe below its maximum
    narrow_link: str | None = None
    xids: dict[str, float] = {}
    ecc_uncorrected: float = 0
    nvlinks_up: int = 0
    error: str | None = None  # why it could not be read at some point
    is_forbidden: bool = False  # this user may not open it, which is no fault
    used_by_workload: bool = False
    strangers: list[ForeignProcess] = []
    # Only for AMD.
    integrated: bool = False
    pci_address: str | None = None
    rocm_numbers: list[int] = []

    @property
    def names(self) -> list[str]:
        by_address = [f"pci-{self.pci_address}"] if self.pci_address else []
        return [self.uuid, *self.mig_uuids, *by_address]


class PortSummary(_Struct, kw_only=True):
    name: str
    seconds: float = 0
    active: bool = False
    went_down: bool = False
    rate_bytes_per_second: float | None = None
    transmit_bytes_per_second: float | None = None
    receive_bytes_per_second: float | None = None
    peak_transmit_bytes_per_second: float | None = None
    peak_receive_bytes_per_second: float | None = None
    faults: dict[str, float] = {}  # the counters that rose, and by how much
    congestion: dict[str, float] = {}


class HostSummary(_Struct, kw_only=True):
    cpus: float | None = None
    busy_cpus: float | None = None
    workload_cpus: float | None = None
    other_cpus: float | None = None
    least_available_bytes: float | None = None
    swapped_bytes: float | None = None
    cpu_energy_joules: float | None = None
    peak_workload_ram_bytes: float | None = None
    peak_workload_vram_bytes: float | None = None
    workload_vram_bytes: float | None = None


class SeenProblem(_Struct, kw_only=True):
    """A problem that a health check reported at some time during the run."""

    check: str
    severity: str
    component: str
    message: str
    fix: str
    labels: dict[str, str] = {}
    seconds: float = 0  # for which it was reported

    @property
    def gpu_index(self) -> int | None:
        index = self.labels.get("gpu", "")
        return int(index) if index.isdecimal() else None


class HealthSummary(_Struct, kw_only=True):
    problems: list[SeenProblem] = []
    checked: list[str] = []  # the checks that could look


class NodeSummary(_Struct, kw_only=True):
    source: str
    hostname: str
    seconds: float = 0
    gpus: list[GpuSummary] = []
    workload_gpus: list[int] = []  # positions in `gpus`
    workload_gpu_uuids: list[str] = []
    workload_gpus_reason: str = "all"
    ports: list[PortSummary] = []
    host: HostSummary = msgspec.field(default_factory=HostSummary)
    health: HealthSummary | None = None  # absent if the recording holds no verdicts
    pids_match: bool = False  # whether the driver's PIDs are known to be ours
    is_limited: bool = False  # whether the run may use only some of the CPUs

    @property
    def problems(self) -> list[SeenProblem]:
        return self.health.problems if self.health else []

    @property
    def chosen(self) -> list[GpuSummary]:
        return [gpu for place, gpu in enumerate(self.gpus) if place in self.workload_gpus]


class Telemetry(_Struct, kw_only=True):
    interval_seconds: float
    nodes: list[NodeSummary] = []
    problems: list[str] = []
