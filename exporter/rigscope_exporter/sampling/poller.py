"""Reads one probe's devices each interval, each in a thread that may hang alone."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from rigscope_exporter.probes.base import Device, Probe, ProbeDownError
from rigscope_exporter.probes.ranges import possible_samples
from rigscope_exporter.probes.readings import Reading, Reason, Report, Sample

NOT_READ_YET = "not read yet"

_SLOW_INTERVALS = 10
_SLOW_SECONDS_MAX = 10.0
_DISCOVERY_SECONDS_MAX = 5.0
_TURN_SECONDS = 0.01

_Order = Literal["refresh", "refresh_fast", "stop"]


class _Errand:
    """A thread that makes one call on request. While the call hangs, requests are dropped."""

    def __init__(self, name: str, call: Callable[[], None]) -> None:
        self._call = call
        self._closed = False
        # Bare locks used as signals: an Event costs several times as much to wait on.
        self._asked, self._busy = threading.Lock(), threading.Lock()
        self._asked.acquire()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def ask(self) -> bool:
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
        self.ask()

    def _serve(self) -> None:
        while not self._closed and self._asked.acquire() and not self._closed:
            try:
                self._call()
            finally:
                self._busy.release()


class _Reader:
    """Holds one device's latest reading."""

    def __init__(self, device: Device, slow_seconds: float) -> None:
        self._device = device
        self._slow_seconds = slow_seconds
        self._slow: list[Sample] = []
        self.slow_due = 0.0
        self.reading = Reading(device.labels, time.monotonic(), error=NOT_READ_YET)
        self.errand = _Errand(device.key, self._read)

    def latest(self) -> Reading:
        events = self._device.events()
        return msgspec.structs.replace(self.reading, events=events) if events else self.reading

    def close(self) -> None:
        self.errand.close()
        self._device.close()

    def _read(self) -> None:
        device, started = self._device, time.monotonic()
        try:
            if started >= self.slow_due:
                self._slow = possible_samples(device.read_slow())
                self.slow_due = started + self._slow_seconds
            samples = possible_samples(device.read_fast())
            # Dated by its start: values read before a long hang must not come back as new.
            self.reading = Reading(
                device.labels, started, samples, self._slow, list(device.processes())
            )
        except Exception as error:  # noqa: BLE001 - whatever it is, it concerns this device only
            self.slow_due = 0.0
            self.reading = Reading(device.labels, started, error=str(error) or repr(error))


class Poller:
    def __init__(self, probe: Probe, publish: Callable[[Report], None]) -> None:
        self._probe = probe
        self._publish = publish
        self._interval = probe.settings.interval_seconds
        self._slow_seconds = min(_SLOW_INTERVALS * self._interval, _SLOW_SECONDS_MAX)
        self._found: tuple[Reason, str, Sequence[Device]] = ("starting", "Not read yet.", ())
        self._asked_at = self._answered_at = float("-inf")
        self._readers: dict[str, _Reader] = {}
        self._orders: queue.SimpleQueue[_Order] = queue.SimpleQueue()

    def stop(self) -> None:
        self._orders.put("stop")

    def refresh(self, *, slow: bool) -> None:
        """Reads now, and with `slow` the slow values too."""
        self._orders.put("refresh" if slow else "refresh_fast")

    def run(self) -> None:
        """Publishes a report each interval until stopped, whatever the devices do."""
        discovery = _Errand(f"{self._probe.name} discovery", self._discover)
        due = time.monotonic()
        while (order := self._next_order(due)) != "stop":
            now = time.monotonic()
            if order == "refresh":
                for reader in self._readers.values():
                    reader.slow_due = 0.0
            elif order is None:
                due = max(due, now - self._interval / 2) + self._interval  # no drift, no burst
            patience = min(self._interval / 2, 1.0)
            period = min(self._slow_seconds, _DISCOVERY_SECONDS_MAX)
            if now - self._asked_at >= period and discovery.ask():
                self._asked_at = now
                discovery.wait(now + patience)
            self._publish(self._read_devices(time.monotonic() + patience))
        discovery.close()
        for reader in self._readers.values():
            reader.close()

    def _next_order(self, due: float) -> str | None:
        try:
            return self._orders.get(timeout=max(0.0, due - time.monotonic()))
        except queue.Empty:
            return None

    def _discover(self) -> None:
        try:
            self._found = ("ok", "", self._probe.discover())
        except ProbeDownError as down:
            # A fault says nothing about which devices exist: they stay, to be reported as down.
            devices = self._found[2] if down.reason in {"hung", "error"} else ()
            self._found = (down.reason, str(down), devices)
        except Exception as error:  # noqa: BLE001 - a broken probe must not take the others along
            self._found = ("error", f"The probe failed: {error!r}", self._found[2])
        self._answered_at = time.monotonic()

    def _read_devices(self, deadline: float) -> Report:
        reason, detail, devices = self._found
        for key in self._readers.keys() - {device.key for device in devices}:
            self._readers.pop(key).close()
        for device in devices:
            if device.key not in self._readers:
                self._readers[device.key] = _Reader(device, self._slow_seconds)
        readers = [self._readers[device.key] for device in devices]
        # In turn, because threads that run together spend three times as long passing the GIL
        # around. One that takes long is left to it, and the next one starts.
        asked = []
        for reader in readers:
            if reader.errand.ask():
                asked.append(reader.errand)
                reader.errand.wait(min(deadline, time.monotonic() + _TURN_SECONDS))
        for errand in asked:
            errand.wait(deadline)
        # While discovery hangs the report does not get any newer, and the sampler calls that hung.
        as_of = time.monotonic() if self._answered_at >= self._asked_at else self._asked_at
        return Report(reason, detail, as_of, [reader.latest() for reader in readers])
