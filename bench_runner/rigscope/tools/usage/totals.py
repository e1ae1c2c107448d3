"""What each owner used in a period, and what it cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from rigscope.tools.usage.prometheus import Prometheus
from rigscope.tools.usage.promql import gained

_HOUR_SECONDS, _KWH_JOULES = 3600, 3.6e6
_COUNTERS = ("gpu_seconds", "idle_gpu_seconds", "energy_joules")


class Period(NamedTuple):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> int:
        return max(1, round((self.end - self.start).total_seconds()))


class Prices(NamedTuple):
    per_gpu_hour: float | None
    per_kwh: float | None


@dataclass
class Used:
    gpu_hours: float = 0.0
    idle_gpu_hours: float | None = None
    energy_kwh: float | None = None
    hours_without_idle: float = 0.0  # on GPUs that did not tell their utilisation
    hours_without_energy: float = 0.0

    def add(self, seconds: float, idle_seconds: float | None, joules: float | None) -> None:
        hours = seconds / _HOUR_SECONDS
        self.gpu_hours += hours
        if idle_seconds is None:
            self.hours_without_idle += hours
        else:
            idle_hours = min(idle_seconds / _HOUR_SECONDS, hours)
            self.idle_gpu_hours = (self.idle_gpu_hours or 0) + idle_hours
        if joules is None:
            self.hours_without_energy += hours
        else:
            self.energy_kwh = (self.energy_kwh or 0) + joules / _KWH_JOULES

    @property
    def idle_ratio(self) -> float | None:
        """Of the time for which it is known."""
        known_hours = self.gpu_hours - self.hours_without_idle
        if self.idle_gpu_hours is None or known_hours <= 0:
            return None
        return min(1.0, self.idle_gpu_hours / known_hours)

    def cost(self, prices: Prices) -> float | None:
        """Unknown if energy has a price, and some of it was not measured."""
        if prices.per_kwh and self.hours_without_energy:
            return None
        energy_cost = (prices.per_kwh or 0) * (self.energy_kwh or 0)
        return (prices.per_gpu_hour or 0) * self.gpu_hours + energy_cost


class Usage(NamedTuple):
    period: Period
    labels: Sequence[str]
    rows: dict[tuple[str, ...], Used]  # by the values of `labels`, with the most GPU time first
    total: Used
    has_start: bool  # whether Prometheus has data from the start of the period


def read_usage(prometheus: Prometheus, period: Period, labels: Sequence[str]) -> Usage:
    def by_series(counter: str) -> dict[frozenset[tuple[str, str]], float]:
        expression = gained(f"rigscope_usage_{counter}_total", str(period.seconds))
        found = prometheus.query(expression, period.end.timestamp())
        return {frozenset(series.metric.items()): series.value[1] for series in found}

    held, idle, energy = map(by_series, _COUNTERS)
    rows: dict[tuple[str, ...], Used] = defaultdict(Used)
    total = Used()
    for series, seconds in held.items():
        if seconds > 0:
            for used in (rows[_values(series, labels)], total):
                used.add(seconds, idle.get(series), energy.get(series))
    # Every exporter that counts usage has this series, even while nobody holds a GPU.
    at_start = "count(last_over_time(rigscope_allocation_files_unreadable[10m]))"
    has_start = bool(prometheus.query(at_start, period.start.timestamp()))
    ranked = dict(sorted(rows.items(), key=lambda row: (-row[1].gpu_hours, row[0])))
    return Usage(period, labels, ranked, total, has_start)


def _values(series: Iterable[tuple[str, str]], labels: Sequence[str]) -> tuple[str, ...]:
    found = dict(series)
    return tuple(found.get(label, "") for label in labels)
