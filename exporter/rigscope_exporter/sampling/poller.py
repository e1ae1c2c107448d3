"""Reads one probe's devices each interval. A device that is slow or hangs delays no other."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from rigscope_exporter.probes.base import Device, NotAllowedError, Probe, ProbeDownError
from rigscope_exporter.probes.ranges import Range, possible_samples, ranges_of
from rigscope_exporter.probes.readings import Reading, Reason, Report, Sample

NOT_READ_YET = "not read yet"

_DISCOVERY_SECONDS_MAX = 5.0
_HEAD_START_SECONDS = 0.01

_Command = Literal["refresh", "refresh_fast", "stop"]


class _CallThread:
    """A thread that makes one call on request. While the call hangs, requests are dropped."""

    def __init__(self, name: str, call: Callable[[], None]) -> None:
        self._call = call
        self._closed = False
        # Bare locks used as signals: an Event costs several times as much to wait on.
        self._asked, self._busy = threading.Lock(), threading.Lock()
        self._asked.acquire()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def request(self) -> bool:
        """False if the last call has not returned."""
        free = self._busy.acquire(blocking=False)
        if free:
            self._asked.release()
        return free

    def wait(self, deadline: float) -> None:
        if self._busy.acquire(timeout=max(0.0, deadline - time.monotonic())):
            self._busy.release()

    def close(self) -> None:
        """Ends the thread, once its call has returned."""
        self._closed = True
        self.request()

    def _serve(self) -> None:
        while not self._closed and self._asked.acquire() and not self._closed:
            try:
                self._call()
            finally:
                self._busy.release()


class _Reader:
    """Holds one device's latest reading."""

    def __init__(self, device: Device, slow_seconds: float, ranges: dict[str, Range]) -> None:
        self._device = device
        self._ranges = ranges
        self._slow_seconds = slow_seconds
        self._slow: list[Sample] = []
        self.slow_due = 0.0
        self.reading = Reading(
            device.labels, time.monotonic(), error=NOT_READ_YET, unread="not_read_yet"
        )
        self.is_due = False  # from the request to read it until that read returns

    def latest(self) -> Reading:
        events, logged = self._device.events(), self._device.log_events()
        if events or logged:
            return msgspec.structs.replace(
                self.reading, events=list(events), log_events=list(logged)
            )
        return self.reading

    def close(self) -> None:
        self._device.close()

    def read(self) -> None:
        device, started = self._device, time.monotonic()
        try:
            if started >= self.slow_due:
                self._slow = possible_samples(device.read_slow(), self._ranges)
                self.slow_due = started + self._slow_seconds
            samples = possible_samples(device.read_fast(), self._ranges)
            # Dated by its start, so that values read before a long hang do not look new.
            self.reading = Reading(
                device.labels, started, samples, self._slow, list(device.processes())
            )
        except NotAllowedError as error:
            self.slow_due = 0.0
            self.reading = Reading(device.labels, started, error=str(error), unread="not_allowed")
        except Exception as error:  # noqa: BLE001 - any error affects only this device
            self.slow_due = 0.0
            self.reading = Reading(device.labels, started, error=str(error) or repr(error))
        self.is_due = False


class Poller:
    def __init__(self, probe: Probe, publish: Callable[[Report], None]) -> None:
        self._probe = probe
        self._publish = publish
        self._ranges = ranges_of(probe.metrics)
        self._interval = probe.settings.interval_seconds
        self._slow_seconds = probe.settings.slow_seconds
        self._found: tuple[Reason, str, Sequence[Device]] = ("starting", "Not read yet.", ())
        self._asked_at = self._answered_at = float("-inf")
        self._readers: dict[str, _Reader] = {}
        self._unread: deque[_Reader] = deque()
        self._threads: list[_CallThread] = []
        self._commands: queue.SimpleQueue[_Command] = queue.SimpleQueue()

    def stop(self) -> None:
        self._commands.put("stop")

    def refresh(self, *, slow: bool) -> None:
        """Reads now, and with `slow` the slow values too."""
        self._commands.put("refresh" if slow else "refresh_fast")

    def run(self, origin: float) -> None:
        """Publishes a report each interval until stopped, whatever the devices do.

        After the first, reports come whole intervals after `origin`, on the monotonic clock.
        Probes that read one right after another find the CPU awake and its caches warm.
        """
        discovery = _CallThread(f"{self._probe.name} discovery", self._discover)
        due = time.monotonic()
        while (command := self._next_command(due)) != "stop":
            now = time.monotonic()
            if command == "refresh":
                for reader in self._readers.values():
                    reader.slow_due = 0.0
            elif command is None:
                passed = round((now - origin) / self._interval)
                due = origin + (passed + self._step_intervals()) * self._interval
            wait_seconds = min(self._interval / 2, 1.0)
            period = min(self._slow_seconds, _DISCOVERY_SECONDS_MAX)
            if now - self._asked_at >= period and discovery.request():
                self._asked_at = now
                discovery.wait(now + wait_seconds)
            self._publish(self._read_devices(time.monotonic() + wait_seconds))
        for thread in (discovery, *self._threads):
            thread.close()
        for reader in self._readers.values():
            reader.close()

    def _step_intervals(self) -> int:
        """With nothing that changes quickly, report only often enough not to look hung."""
        reason, readers = self._found[0], self._readers.values()
        is_read = reason == "ok" and not any(reader.is_due for reader in readers)
        if reason != "no_device" and (self._probe.has_fast_readings or not is_read):
            return 1
        settings = self._probe.settings
        return math.ceil(min(settings.silent_seconds, settings.slow_seconds) / 2 / self._interval)

    def _next_command(self, due: float) -> str | None:
        try:
            return self._commands.get(timeout=max(0.0, due - time.monotonic()))
        except queue.Empty:
            return None

    def _discover(self) -> None:
        try:
            self._found = ("ok", "", self._probe.discover())
        except ProbeDownError as down:
            # After a fault the known devices are kept, so that they are reported as down.
            devices = self._found[2] if down.reason in {"hung", "error"} else ()
            self._found = (down.reason, str(down), devices)
        except Exception as error:  # noqa: BLE001 - a broken probe must not stop the others
            self._found = ("error", f"The probe failed: {error!r}", self._found[2])
        self._answered_at = time.monotonic()

    def _read_devices(self, deadline: float) -> Report:
        reason, detail, devices = self._found
        for key in self._readers.keys() - {device.key for device in devices}:
            self._readers.pop(key).close()
        for device in devices:
            if device.key not in self._readers:
                self._readers[device.key] = _Reader(device, self._slow_seconds, self._ranges)
        readers = [self._readers[device.key] for device in devices]
        due = [reader for reader in readers if not reader.is_due]
        for reader in due:
            reader.is_due = True
        self._unread += due
        # One thread reads one device after another, which costs far less than waking a thread
        # for each. If it is held up, another thread goes on with the rest.
        asked: list[_CallThread] = []
        while self._unread and len(asked) < len(due):
            asked.append(self._ask_a_thread())
            asked[-1].wait(min(deadline, time.monotonic() + _HEAD_START_SECONDS))
        for thread in asked:
            thread.wait(deadline)
        # While discovery hangs the report keeps its old time, so the sampler sees the hang.
        as_of = time.monotonic() if self._answered_at >= self._asked_at else self._asked_at
        return Report(reason, detail, as_of, [reader.latest() for reader in readers])

    def _ask_a_thread(self) -> _CallThread:
        for thread in self._threads:
            if thread.request():
                return thread
        self._threads.append(thread := _CallThread(self._probe.name, self._read_the_rest))
        thread.request()
        return thread

    def _read_the_rest(self) -> None:
        with suppress(IndexError):  # none is left
            while True:
                self._unread.popleft().read()
