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

# For dashboards and the reference, which have only the reason. A report's detail says more.
REASONS: dict[Reason, str] = {
    "ok": "Working",
    "starting": "Starting",
    "disabled": "Turned off by --no-collector",
    "no_device": "No such hardware on this machine",
    "not_in_container": "The container was not given the host's NVIDIA card: run make up",
    "driver_missing": "The card is there but its driver or tool is not: install it",
    "driver_not_loaded": "The kernel module is not loaded: modprobe it, or reboot",
    "version_mismatch": "The driver was upgraded under a running kernel: reboot",
    "no_permission": "The exporter's user may not open the device: grant it",
    "hung": "The driver does not answer: see dmesg, and reboot if it stays so",
    "error": "Failed: the exporter's own page and log say why",
}


class Metric(NamedTuple):
    """One row of a metric table. A name that ends in `_total` is a counter."""

    name: str
    help: str
    labels: tuple[str, ...] = ()  # besides those of the device
    dcgm_field: str = ""


class Sample(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    metric: str
    value: int | float
    labels: Labels = {}


class GpuProcess(msgspec.Struct, frozen=True, gc=False):
    pid: int  # as the host sees it
    memory_bytes: int | None
    utilization_ratio: float | None = None


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that one device last said."""

    labels: Labels
    monotonic: float
    samples: list[Sample] = []
    slow_samples: list[Sample] = []  # the same list until they are read again
    processes: list[GpuProcess] = []
    events: list[Sample] = []  # what has happened to it stays true while it is down
    error: str | None = None  # why it has no values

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
    detail: str  # for people: the cause, and the cure if there is one
    monotonic: float
    devices: list[Reading] = []


Snapshot = dict[str, Report]


def devices_with(snapshot: Snapshot, label: str) -> list[Reading]:
    """The devices of any probe that carry a label: `gpu` finds every vendor's GPUs."""
    return [d for report in snapshot.values() for d in report.devices if label in d.labels]


def known(values: Iterable[tuple[str, float | None]], **labels: str) -> list[Sample]:
    """Samples for the values that could be read. An unknown value is absent, never zero."""
    return [Sample(metric, value, labels) for metric, value in values if value is not None]
