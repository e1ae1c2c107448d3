"""What a judge is given: the readings, the settings, and what it saw before."""

from collections import deque
from collections.abc import Hashable
from typing import Any, NamedTuple

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import LogEvent, Reading, Report, Sample, Snapshot


class CannotCheckError(Exception):
    """The check has nothing to look at. The message says why, as a sentence."""

    def __init__(self, reason: str, *, is_absent: bool = False) -> None:
        super().__init__(reason)
        self.is_absent = is_absent


class Growth(NamedTuple):
    counts: dict[str, float]  # the counters that rose, by their label's value, or ""
    seconds: float  # how long they were watched; 0 at the first look

    @property
    def total(self) -> float:
        return sum(self.counts.values())

    @property
    def per_second(self) -> float:
        return self.total / self.seconds if self.seconds > 0 else 0.0

    def __str__(self) -> str:
        return ", ".join(f"{name} +{count:.0f}" for name, count in sorted(self.counts.items()))


class Moment(NamedTuple):
    monotonic: float
    wall_time: float
    uptime_seconds: float | None


class Look:
    def __init__(self, settings: ProbeSettings) -> None:
        self.settings = settings
        self.snapshot: Snapshot = {}
        self.now = Moment(0.0, 0.0, None)
        self.memory: dict[Hashable, Any] = {}  # kept between looks; start a key with your own name
        self._indexes: dict[int, dict[str, list[Sample]]] = {}

    def advance(self, snapshot: Snapshot, now: Moment) -> None:
        self.snapshot, self.now = snapshot, now
        self.forget_indexes()

    def forget_indexes(self) -> None:
        self._indexes = {}

    def report(self, probe: str) -> Report:
        """The report of a probe that works. Otherwise the check cannot run."""
        report = self.snapshot.get(probe)
        if report is None or report.reason == "disabled":
            raise CannotCheckError(f"The {probe} probe is turned off.")
        if report.reason != "ok" and not report.devices:
            raise CannotCheckError(report.detail, is_absent=report.reason == "no_device")
        return report

    def samples(self, device: Reading, metric: str) -> list[Sample]:
        index = self._indexes.get(id(device))
        if index is None:
            index = self._indexes[id(device)] = {}
            for sample in (*device.samples, *device.slow_samples, *device.events):
                index.setdefault(sample.metric, []).append(sample)
        return index.get(metric, [])

    def value(self, device: Reading, metric: str, **labels: str) -> float | None:
        for sample in self.samples(device, metric):
            if labels.items() <= sample.labels.items():
                return sample.value
        return None

    def label(self, device: Reading, metric: str, name: str) -> str:
        samples = self.samples(device, metric)
        return samples[0].labels.get(name, "") if samples else ""

    def log_events(self, *kinds: str) -> list[LogEvent]:
        """The kernel log's events of these kinds, the newest first."""
        devices = (device for report in self.snapshot.values() for device in report.devices)
        events = [e for device in devices for e in device.log_events if e.kind in kinds]
        return sorted(events, key=lambda event: -event.sequence)

    def age_seconds(self, event: LogEvent) -> float:
        return max(0.0, (self.now.uptime_seconds or 0.0) - event.uptime_seconds)

    def growth(self, device: Reading, metric: str, window_seconds: float) -> Growth:
        """How much the device's counters rose within the window, as far as they were watched."""
        now, key = self.now.monotonic, (*device.labels.values(), metric, window_seconds)
        counts = {" ".join(s.labels.values()): s.value for s in self.samples(device, metric)}
        started, last, steps = self.memory.setdefault(
            ("growth", key), (device.monotonic, counts, deque())
        )
        if counts != last:
            # A counter that fell was reset, and a new one has no earlier count to compare with.
            rises = {
                n: count - last[n] for n, count in counts.items() if count > last.get(n, count)
            }
            steps.append((now, rises))
            last.update(counts)
        while steps and steps[0][0] <= now - window_seconds:
            steps.popleft()
        total: dict[str, float] = {}
        for _, rises in steps:
            for name, rise in rises.items():
                total[name] = total.get(name, 0) + rise
        return Growth(total, min(device.monotonic - started, window_seconds))

    def is_frequent(self, key: Hashable, *, holds: bool) -> bool:
        """Whether a condition held for half of the last minute. It bridges a flag's short gaps."""
        now, window_seconds = self.now.monotonic, 6 * self.settings.slow_seconds
        spans = self.memory.setdefault(("spans", key), deque())  # each is [start, end or None]
        is_open = bool(spans) and spans[-1][1] is None
        if holds and not is_open:
            spans.append([now, None])
        elif is_open and not holds:
            spans[-1][1] = now
        oldest = now - window_seconds
        while spans and spans[0][1] is not None and spans[0][1] < oldest:
            spans.popleft()
        seconds = sum((now if end is None else end) - max(start, oldest) for start, end in spans)
        return bool(seconds >= window_seconds / 2)

    def highest(self, key: Hashable, value: float) -> float:
        """The highest value that was given under this key so far."""
        best: float = max(value, self.memory.get(("highest", key), value))
        self.memory["highest", key] = best
        return best
