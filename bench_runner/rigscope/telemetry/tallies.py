"""Running sums that summarise any number of samples in constant memory."""

from collections import Counter, defaultdict
from collections.abc import Mapping


class Level:
    """A gauge, weighted by the time that each sample stands for."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._area = 0.0
        self.peak: float | None = None

    def add(self, value: float | None, seconds: float) -> None:
        if value is not None and seconds > 0:
            self.seconds += seconds
            self._area += value * seconds
            self.peak = value if self.peak is None else max(self.peak, value)

    @property
    def mean(self) -> float | None:
        return round(self._area / self.seconds, 6) if self.seconds else None


class Growth:
    """How much a counter rose. The step in which the counter was reset is left out."""

    def __init__(self) -> None:
        self._last: float | None = None
        self.total: float | None = None
        self.was_reset = False

    def add(self, value: float | None) -> float:
        """Returns the step."""
        step: float = 0
        if value is not None:
            if self._last is not None:
                self.was_reset |= value < self._last
                step = max(0, value - self._last)
                self.total = (self.total or 0) + step
            self._last = value
        return step


class Growths:
    def __init__(self) -> None:
        self._counters: dict[str, Growth] = defaultdict(Growth)
        self._last: Mapping[str, float] = {}

    def add(self, values: Mapping[str, float]) -> None:
        if values != self._last:
            self._last = values
            for name, value in values.items():
                self._counters[name].add(value)

    def risen(self) -> dict[str, float]:
        return {name: growth.total for name, growth in self._counters.items() if growth.total}


class Clock:
    """Turns a device's times of reading into the time that each reading stands for."""

    def __init__(self, longest_gap_seconds: float) -> None:
        self._longest_gap_seconds = longest_gap_seconds
        self._first: float | None = None
        self._last: float | None = None

    def tick(self, monotonic: float) -> float:
        """Zero for the first reading, which describes the time before, and for a repeated one."""
        last, self._last = self._last, monotonic
        if last is None:
            self._first = monotonic
            return 0.0
        return monotonic - last if 0 < monotonic - last <= self._longest_gap_seconds else 0.0

    @property
    def span_seconds(self) -> float:
        return 0.0 if self._first is None or self._last is None else self._last - self._first


def nearest_sample(counts: Counter[float], percentile: float) -> float:
    """The sample nearest to the percentile's rank: never a value between two samples."""
    place = round(percentile / 100 * (counts.total() - 1))
    for value in sorted(counts):
        place -= counts[value]
        if place < 0:
            return value
    raise ValueError("there are no samples")
