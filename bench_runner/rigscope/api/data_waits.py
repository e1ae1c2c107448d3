"""Times how long a training loop's device waits for the loader.

A GPU works through queued steps while the CPU fetches the next batch, so the time in the loader
is not the time that is lost.
"""

import math
import sys
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from rigscope.telemetry.torch_gpus import used_devices
from rigscope.workloads.train.evidence import Loader

T = TypeVar("T")

_MOST_PROBES, _SECONDS_BETWEEN_PROBES = 9, 0.25
_LEAST_BUSY_SECONDS = 0.001  # reading a finished result takes much less
_MOST_PENDING_EVENTS = 10_000
_END: Any = object()


class DataWaits:
    def __init__(self, clock: Callable[[], float], wait_for_device: Callable[[], None]) -> None:
        self._clock, self._wait_for_device = clock, wait_for_device
        self.is_used = False
        self.workers: int | None = None
        self.step = -1  # the index of the step that is running; it is -1 during the warm-up
        self._waits = array("d")
        self._seconds = self._cpu_seconds = 0.0
        self._stream: Any = None
        self._events: deque[tuple[int, Any, Any]] = deque()
        self._was_busy: list[bool] = []
        self._next_probe = -math.inf

    def begin(self) -> None:
        self.step = 0
        if indexes := [index for backend, index in used_devices() if backend == "cuda"]:
            cuda = sys.modules["torch"].cuda
            current = cuda.current_device()
            self._stream = cuda.current_stream(current if current in indexes else indexes[0])

    def timed(self, fetch: Callable[[], T]) -> T:
        self.is_used = True
        if self.step < 0:
            return fetch()
        before = self._record_event()
        started, cpu_started = self._clock(), time.thread_time()
        fetched = fetch()
        self._cpu_seconds += time.thread_time() - cpu_started
        seconds = self._clock() - started
        self._seconds += seconds
        if before is None:
            self._add(self.step, seconds)
            self._probe()
        else:
            # The GPU reaches the first event when its queued work ends. The time from there to
            # the second event is the part of the fetch for which it had nothing else to do.
            self._events.append((self.step, before, self._record_event()))
            self._read_events(most_left=_MOST_PENDING_EVENTS)
        return fetched

    def for_each_step(self, steps: int, *, is_on_cpu: bool) -> list[float]:
        """Call it after the device has finished."""
        self._read_events(most_left=0)
        # A CPU queues no work. There, a slow probe only means that another program ran.
        if not is_on_cpu and 2 * sum(self._was_busy) > len(self._was_busy):
            return [0.0] * steps
        return [*self._waits[:steps], *[0.0] * (steps - len(self._waits))]

    def describe(self, *, is_on_cpu: bool) -> Loader:
        return Loader(
            workers=self.workers,
            cpu_share=min(self._cpu_seconds / self._seconds, 1) if self._seconds else 1,
            is_upper_bound=self._stream is None and not is_on_cpu,
        )

    def _add(self, step: int, seconds: float) -> None:
        self._waits.extend([0.0] * (step + 1 - len(self._waits)))
        self._waits[step] += seconds

    def _record_event(self) -> Any:
        if self._stream is None:
            return None
        return self._stream.record_event(sys.modules["torch"].cuda.Event(enable_timing=True))

    def _read_events(self, most_left: int) -> None:
        while self._events and (len(self._events) > most_left or self._events[0][2].query()):
            step, before, after = self._events.popleft()
            after.synchronize()
            self._add(step, before.elapsed_time(after) / 1000)

    def _probe(self) -> None:
        """Without events, a few fetches are checked: a device that is still busy did not wait."""
        if self.step and len(self._was_busy) < _MOST_PROBES and self._clock() >= self._next_probe:
            started = self._clock()
            self._wait_for_device()
            self._was_busy.append(self._clock() - started > _LEAST_BUSY_SECONDS)
            self._next_probe = self._clock() + _SECONDS_BETWEEN_PROBES


class TimedBatches(Generic[T]):
    """A loader's batches. It has the loader's length, so a progress bar still shows a total."""

    def __init__(self, loader: Iterable[T], waits: DataWaits) -> None:
        self._loader, self._waits = loader, waits
        if isinstance(workers := getattr(loader, "num_workers", None), int):
            waits.workers = workers

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type] # without one, the usual TypeError

    def __iter__(self) -> Iterator[T]:
        batches = self._waits.timed(lambda: iter(self._loader))
        while (batch := self._waits.timed(lambda: next(batches, _END))) is not _END:
            yield batch
