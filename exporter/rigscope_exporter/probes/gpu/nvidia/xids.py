"""XID events. The driver keeps no history of them, so they are counted as they come."""

import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import optional
from rigscope_exporter.probes.gpu.xid_actions import xid_action
from rigscope_exporter.probes.readings import Sample

_WAIT_MILLISECONDS = 60_000  # an event ends the wait at once; only closing takes this long
_RETRY_SECONDS = 1.0


class XidLog:
    """Listens on a thread of its own: the events that matter most come when the GPU hangs."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._counts: Counter[int] = Counter()
        self._last_seen: dict[int, float] = {}
        self._listening = False
        self._closed = threading.Event()

    def listen(self, handle: Any) -> None:
        """Does nothing if already listening, or on a system without events, such as WSL2."""
        if self._listening or (events := optional(pynvml.nvmlEventSetCreate)) is None:
            return
        try:
            pynvml.nvmlDeviceRegisterEvents(handle, pynvml.nvmlEventTypeXidCriticalError, events)
        except pynvml.NVMLError:
            optional(pynvml.nvmlEventSetFree, events)
            return
        self._listening = True
        threading.Thread(target=self._wait, args=[events], name="xids", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _wait(self, events: Any) -> None:
        while not self._closed.is_set():
            try:
                self._count(pynvml.nvmlEventSetWait_v2(events, _WAIT_MILLISECONDS).eventData)
            except pynvml.NVMLError as error:
                if error.value != pynvml.NVML_ERROR_TIMEOUT:
                    self._closed.wait(_RETRY_SECONDS)  # a lost GPU fails at once, every time
        with suppress(pynvml.NVMLError):
            pynvml.nvmlEventSetFree(events)

    def _count(self, xid: int) -> None:
        self._counts[xid] += 1
        self._last_seen[xid] = time.time()
        self.samples = [sample for seen in self._counts for sample in self._samples_of(seen)]

    def _samples_of(self, xid: int) -> list[Sample]:
        labels = {"xid": str(xid)}
        return [
            Sample("gpu_xid_errors_total", self._counts[xid], labels),
            Sample("gpu_xid_last_timestamp_seconds", self._last_seen[xid], labels),
            Sample("gpu_xid_info", 1, labels | {"action": xid_action(xid)}),
        ]
