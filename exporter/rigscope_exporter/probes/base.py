"""What a probe must offer the sampler."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from rigscope_exporter.probes.pci import PciScan
from rigscope_exporter.probes.readings import GpuProcess, Labels, Metric, Reason, Sample


class ProbeSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Paths are strings, because this travels to worker processes as JSON."""

    sysfs: str = "/sys"
    procfs: str = "/proc"
    rootfs: str = "/"
    hostname: str = ""
    state_dir: str = ""  # holds a made-up machine id where the system has none
    interval_seconds: float = 1.0
    brief: bool = False  # leave out what only dashboards show, to disturb a run less
    gpu_processes: bool = True
    hca_include: str = ".*"
    hca_exclude: str = ""

    @property
    def silent_seconds(self) -> float:
        """A device that has not answered for this long is down."""
        return max(5 * self.interval_seconds, 5.0)

    def sys_path(self, relative: str) -> Path:
        return Path(self.sysfs, relative)


class ProbeDownError(Exception):
    """The probe has nothing to read, for a reason that it can name."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Device(ABC):
    """Something read by a thread of its own, so that it can hang or fail alone.

    A method that raises takes all of the device's values away until a read succeeds.
    """

    def __init__(self, key: str, labels: Labels) -> None:
        self.key = key
        self.labels = labels

    @abstractmethod
    def read_fast(self) -> Iterable[Sample]:
        """Values that move: read every interval."""

    def read_slow(self) -> Iterable[Sample]:
        """Values that rarely move: read before the first `read_fast`, then now and again."""
        return ()

    def processes(self) -> Sequence[GpuProcess]:
        """Those that the last read found."""
        return ()

    def events(self) -> Sequence[Sample]:
        """Must not touch the hardware: it is asked while the device hangs, too."""
        return ()

    def close(self) -> None:  # noqa: B027 - most devices hold nothing
        """The device is gone. Must not block."""


class Probe(ABC):
    name: ClassVar[str]
    metrics: ClassVar[Sequence[Metric]]
    up_metric: ClassVar[str | None] = None  # set to 0 for a device that does not answer
    isolated: ClassVar[bool] = False  # calls a driver, so it lives in a worker process

    def __init__(self, settings: ProbeSettings) -> None:
        self.settings = settings
        self.pci_scan = PciScan(settings.sysfs)

    @abstractmethod
    def discover(self) -> Sequence[Device]:
        """The devices present now; raises ProbeDownError when there are none.

        It is called again and again. The sampler keeps the first object it saw for each key.
        """
