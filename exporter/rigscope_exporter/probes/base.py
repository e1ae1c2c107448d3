"""What a probe must offer the sampler."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from rigscope_exporter.common.waits import Waits
from rigscope_exporter.probes.pci import PciScan
from rigscope_exporter.probes.readings import GpuProcess, Labels, LogEvent, Metric, Reason, Sample

_SLOW_SECONDS_MAX = 10.0


class ProbeSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Paths are strings, because the settings are sent to worker processes as JSON."""

    sysfs: str = "/sys"
    procfs: str = "/proc"
    rootfs: str = "/"
    kmsg: str = "/dev/kmsg"
    hostname: str = ""
    health_dir: str = ""  # holds the critical events; without it they are kept only in memory
    state_dir: str = ""  # holds a random machine id if the system has none
    interval_seconds: float = 1.0
    brief: bool = False  # leave out what only dashboards show, to disturb a run less
    gpu_processes: bool = True
    hca_include: str = ".*"
    hca_exclude: str = ""
    disabled_probes: tuple[str, ...] = ()
    expect_gpus: int | None = None
    expect_hca_ports: int | None = None
    expect_hca_rate_gbps: float | None = None
    waits: Waits = Waits()

    @property
    def slow_seconds(self) -> float:
        """How often the values that rarely change are read."""
        return min(self.waits.slow_intervals * self.interval_seconds, _SLOW_SECONDS_MAX)

    @property
    def silent_seconds(self) -> float:
        """A device that has not answered for this long is down."""
        return max(5 * self.interval_seconds, self.waits.least_silent_seconds)

    def sys_path(self, relative: str) -> Path:
        return Path(self.sysfs, relative)


class ProbeDownError(Exception):
    """The probe has nothing to read, for a reason that it can name."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class NotAllowedError(Exception):
    """The user may not open the device, as when Slurm gave it to another job. It is no fault."""


class Device(ABC):
    """One device. If it hangs or fails, other threads read the other devices.

    If a method raises, all of the device's values are withdrawn until a read succeeds.
    """

    def __init__(self, key: str, labels: Labels) -> None:
        self.key = key
        self.labels = labels

    @abstractmethod
    def read_fast(self) -> Iterable[Sample]:
        """Values that change quickly. They are read every interval."""

    def read_slow(self) -> Iterable[Sample]:
        """Values that rarely change. They are read first, and then every ten intervals or so."""
        return ()

    def processes(self) -> Sequence[GpuProcess]:
        """The processes that the last read found on the device."""
        return ()

    def events(self) -> Sequence[Sample]:
        """Past events, such as XIDs. Called even while the device hangs, so must not read it."""
        return ()

    def log_events(self) -> Sequence[LogEvent]:
        """The newest kernel log event of each kind, device and code. Must not read the device."""
        return ()

    def close(self) -> None:  # noqa: B027 - most devices hold nothing
        """Called when the device is gone. Must not block."""


class Probe(ABC):
    """Finds the devices of one kind, and declares their metrics."""

    name: ClassVar[str]
    title: ClassVar[str] = ""  # its heading in docs/metrics.md; by default, the name
    notes: ClassVar[str] = ""  # the text under that heading
    has_fast_readings: ClassVar[bool] = True  # if not, its devices are read less often
    lists_readings_on_page: ClassVar[bool] = True
    metrics: ClassVar[Sequence[Metric]]
    up_metric: ClassVar[str | None] = None  # set to 0 for a device that does not answer
    isolated: ClassVar[bool] = False  # True runs it in a worker process, as a driver can crash

    def __init__(self, settings: ProbeSettings) -> None:
        self.settings = settings
        self.pci_scan = PciScan(settings.sysfs)

    @abstractmethod
    def discover(self) -> Sequence[Device]:
        """The devices present now; raises ProbeDownError when there are none.

        The sampler calls this every few seconds, and keeps the first Device it got for each key.
        """
