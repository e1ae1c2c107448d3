"""What a GPU did between scrapes: running totals and recent peaks, for any vendor."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from rigscope_exporter.probes.gpu.metrics import PEAK_WINDOW_SECONDS
from rigscope_exporter.probes.ranges import RANGES, if_possible
from rigscope_exporter.probes.readings import Sample


class _Quantity:
    """The integral and the recent peak of one quantity."""

    def __init__(self, longest_gap_seconds: float) -> None:
        self._longest_gap_seconds = longest_gap_seconds
        self._last_time: float | None = None
        self._peaks: deque[tuple[float, float]] = deque()  # times rise and values fall
        self.total = 0.0

    def add(self, now: float, values: Sequence[float]) -> float:
        """Takes the values since the last call, and returns the peak."""
        # Nothing is known about a long silence, so nothing is added for it.
        if self._last_time is not None and now - self._last_time <= self._longest_gap_seconds:
            self.total += (now - self._last_time) * sum(values) / len(values)
        self._last_time, peak, peaks = now, max(values), self._peaks
        while peaks and peaks[-1][1] <= peak:
            peaks.pop()
        peaks.append((now, peak))
        while peaks[0][0] < now - PEAK_WINDOW_SECONDS:
            peaks.popleft()
        return peaks[0][1]


def _possible(metric: str, values: Sequence[float]) -> Sequence[float]:
    """One impossible value would stay in a total forever, and in a peak for a minute."""
    least, most = RANGES[metric]
    if not values or (least <= min(values) and max(values) <= most):
        return values
    return [value for value in values if least <= value <= most]


class GpuHistory:
    def __init__(self, silent_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._busy, self._power = _Quantity(silent_seconds), _Quantity(silent_seconds)
        self._has_counter = False

    def utilization(self, ratio: float | None, since: Sequence[float] = ()) -> Iterator[Sample]:
        """`since` is what the driver sampled since the last call, where it keeps that."""
        if (ratio := if_possible("gpu_utilization_ratio", ratio)) is not None:
            values = _possible("gpu_utilization_ratio", since) or [ratio]
            peak = self._busy.add(self._clock(), values)
            yield Sample("gpu_utilization_ratio", ratio)
            yield Sample("gpu_utilization_peak_ratio", max(peak, ratio))
            yield Sample("gpu_busy_seconds_total", round(self._busy.total, 3))

    def power(
        self, watts: float | None, joules: float | None = None, since: Sequence[float] = ()
    ) -> Iterator[Sample]:
        watts = if_possible("gpu_power_watts", watts)
        joules = if_possible("gpu_energy_joules_total", joules)
        # Once there is a counter, one failed read must not make the series jump to our own sum.
        self._has_counter = self._has_counter or joules is not None
        if watts is not None:
            peak = self._power.add(self._clock(), _possible("gpu_power_watts", since) or [watts])
            yield Sample("gpu_power_watts", watts)
            yield Sample("gpu_power_peak_watts", max(peak, watts))
            joules = joules if self._has_counter else round(self._power.total, 3)
        if joules is not None:
            yield Sample("gpu_energy_joules_total", joules)
            yield Sample("gpu_energy_integrated", int(not self._has_counter))
