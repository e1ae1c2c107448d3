"""What probes declare and what they return."""

from collections.abc import Iterable
from itertools import chain
from typing import Literal, NamedTuple

import msgspec

Labels = dict[str, str]

Reason = Literal[
    "ok",
    "starting",
    "disabled",
    "no_device",
    "not_in_container",
    "driver_missing",
    "driver_not_loaded",
    "version_mismatch",
    "no_permission",
    "hung",
    "error",
]

# The texts for dashboards and docs, which know only the reason. `Report.detail` says more.
REASONS: dict[Reason, str] = {
    "ok": "Working",
    "starting": "Starting",
    "disabled": "Turned off by --no-collector",
    "no_device": "No such hardware on this machine",
    "not_in_container": "The container has no access to the host's NVIDIA GPU. Run make up.",
    "driver_missing": "The card's driver or tool is missing. Install it.",
    "driver_not_loaded": "The kernel module is not loaded. Load it with modprobe, or reboot.",
    "version_mismatch": "The driver was upgraded after the last boot. Reboot.",
    "no_permission": "The exporter's user may not open the device. Grant access.",
    "hung": "The driver does not answer. Check dmesg, and reboot if this continues.",
    "error": "The probe failed. The exporter's page and log give the cause.",
}


class Metric(NamedTuple):
    """One row of a metric table. A name that ends in `_total` is a counter."""

    name: str
    help: str
    labels: tuple[str, ...] = ()  # besides those of the device
    # The lowest and highest value that can be true. ranges.py has the defaults.
    possible: tuple[float, float] | None = None


class Sample(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    metric: str
    value: int | float
    labels: Labels = {}


class Holder(NamedTuple):
    """Who holds a GPU. The fields are labels, each empty if it does not apply."""

    user: str = ""
    account: str = ""
    slurm_job: str = ""
    workload_namespace: str = ""
    workload_pod_name: str = ""


class GpuProcess(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pid: int  # as the host sees it
    memory_bytes: int | None
    utilization_ratio: float | None = None
    mig_instance: str = ""
    holder: Holder | None = None  # only the exporter looks it up


class LogEvent(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What a line of the kernel log reported. It never holds the line's text."""

    kind: str  # such as "xid", or "xid_fatal" if the line itself says Fatal
    sequence: int  # of the newest such line
    uptime_seconds: float  # when that line was written
    pci_address: str = ""  # such as 0000:18:00.0
    code: int | None = None  # such as the XID's number
    count: int = 1


# Why a device has no values, if that is no fault of the device.
Unread = Literal["not_read_yet", "not_allowed"]


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """The latest values of one device."""

    labels: Labels
    monotonic: float
    samples: list[Sample] = []
    slow_samples: list[Sample] = []  # the same list until they are read again
    processes: list[GpuProcess] = []
    events: list[Sample] = []  # past events, which are kept while the device is down
    error: str | None = None  # why the device has no values
    unread: Unread | None = None  # set beside `error` if the device is not at fault
    log_events: list[LogEvent] = []

    @property
    def is_pending(self) -> bool:
        return self.unread == "not_read_yet"

    def find(self, metric: str) -> Sample | None:
        samples = chain(self.samples, self.slow_samples)
        return next((sample for sample in samples if sample.metric == metric), None)

    def label(self, metric: str, name: str) -> str | None:
        sample = self.find(metric)
        return (sample.labels.get(name) or None) if sample else None

    def value(self, metric: str) -> float | None:
        sample = self.find(metric)
        return sample.value if sample else None


class Report(msgspec.Struct, frozen=True):
    """One probe's state, and its devices."""

    reason: Reason
    detail: str  # for people: the cause, and the fix if there is one
    monotonic: float
    devices: list[Reading] = []


Snapshot = dict[str, Report]


def devices_with(snapshot: Snapshot, label: str) -> list[Reading]:
    """The devices of any probe that carry a label: `gpu` finds every vendor's GPUs."""
    return [d for report in snapshot.values() for d in report.devices if label in d.labels]


def known(values: Iterable[tuple[str, float | None]], **labels: str) -> list[Sample]:
    """Samples for the values that could be read. An unknown value is absent, never zero."""
    return [Sample(metric, value, labels) for metric, value in values if value is not None]
