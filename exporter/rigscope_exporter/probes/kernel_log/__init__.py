"""Counts the faults in the kernel log."""

import copy
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from rigscope_exporter.probes.base import Device, Probe, ProbeDownError, ProbeSettings
from rigscope_exporter.probes.host_errors import is_excluded_adapter
from rigscope_exporter.probes.kernel_log.records import (
    OFF_THE_BUS_XID,
    Event,
    EventFinder,
    parse_record,
)
from rigscope_exporter.probes.kernel_log.source import LogSource, NotALogError
from rigscope_exporter.probes.readings import LogEvent, Metric, Sample

_WHY_UNREADABLE: dict[type[Exception], str] = {
    FileNotFoundError: "it does not exist. A container must be given the device.",
    PermissionError: "this user may not read it. That needs root or CAP_SYSLOG.",
    NotALogError: "it is not in the format of /dev/kmsg. The output of `dmesg` is another format.",
}
_SAME_FAULT_SECONDS = 5


class KernelProbe(Probe):
    name = "kernel"
    has_fast_readings = False  # the log keeps its records until they are read
    title = "Kernel log"
    notes = "If the log cannot be read, the probe's status is `no_device`, which is not a fault."
    metrics = (
        Metric(
            "kernel_log_events_total",
            "Faults and recoveries that the kernel logged since the boot, as far as its log goes "
            "back. `code` is an XID, an SXid or a memory controller's number.",
            ("event", "pci_address", "code"),
        ),
    )

    def discover(self) -> Sequence[Device]:
        path = self.settings.kmsg
        try:
            _check_format(path)
        except (OSError, NotALogError) as error:
            why = _WHY_UNREADABLE.get(type(error), f"{error}.")
            detail = f"The kernel log {path} is not read, because {why}"
            raise ProbeDownError("no_device", detail) from None
        return [KernelLog(self.settings)]


def _check_format(path: str) -> None:
    with closing(LogSource(path)) as source:
        lines = [] if source.is_device else source.first_lines()
    if any(map(str.strip, lines)) and not any(map(parse_record, lines)):
        raise NotALogError


class _Tally:
    """The events in the lines so far."""

    def __init__(self) -> None:
        self.events: dict[Event, LogEvent] = {}
        self._finder = EventFinder()

    def add(self, line: str, suspended_seconds: float) -> None:
        record = parse_record(line)
        event = record and self._finder.event_of(record)
        if not (record and event):
            return
        seconds, count = record.uptime_seconds + suspended_seconds, 1
        if last := self.events.get(event):
            # The driver writes two lines when a GPU falls off the bus.
            is_repeat = event.code == OFF_THE_BUS_XID and (
                seconds - last.uptime_seconds < _SAME_FAULT_SECONDS
            )
            count = last.count if is_repeat else last.count + 1
        self.events[event] = LogEvent(
            event.kind, record.sequence, seconds, event.pci_address, event.code, count
        )


class KernelLog(Device):
    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__("kernel log", {})
        self._settings = settings
        self._source: LogSource | None = None
        self._tally = _Tally()
        self._published: dict[Event, LogEvent] = {}
        self._events: list[LogEvent] = []
        self._samples: list[Sample] = []

    def read_fast(self) -> Sequence[Sample]:
        """Read every interval, because a fault can start a flood that overwrites its first line."""
        tally = self._read_new_lines()
        if tally.events != self._published:
            self._published = dict(tally.events)
            self._events = [
                event
                for event in tally.events.values()
                if not is_excluded_adapter(self._settings, event.pci_address)
            ]
            self._samples = list(_samples_of(self._events))
        return ()

    def events(self) -> Sequence[Sample]:
        return self._samples

    def log_events(self) -> Sequence[LogEvent]:
        return self._events

    def close(self) -> None:
        source, self._source = self._source, None
        if source:
            source.close()

    def _read_new_lines(self) -> _Tally:
        if self._source and self._source.was_replaced():
            self.close()
        source = self._source
        if source is None:
            source = self._source = LogSource(self._settings.kmsg)
            self._tally = _Tally()
        suspended_seconds = _suspended_seconds() if source.is_device else 0.0
        for line in source.new_lines():
            self._tally.add(line, suspended_seconds)
        if not source.unfinished_line:
            return self._tally
        tally = copy.deepcopy(self._tally)  # the line is added for good once it is complete
        tally.add(source.unfinished_line, suspended_seconds)
        return tally


def _suspended_seconds() -> float:
    """The log's clock stops while a laptop sleeps, but the uptime in procfs does not."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
    return 0.0


def _samples_of(events: list[LogEvent]) -> Iterator[Sample]:
    for event in events:
        code = "" if event.code is None else str(event.code)
        labels = {"event": event.kind, "pci_address": event.pci_address, "code": code}
        yield Sample("kernel_log_events_total", event.count, labels)
