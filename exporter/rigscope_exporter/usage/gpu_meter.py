"""Divides one GPU's time and energy among its owners, from one reading to the next."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from rigscope_exporter.probes.ranges import if_possible
from rigscope_exporter.probes.readings import Holder, Labels, Reading, Sample
from rigscope_exporter.usage.layout import WHOLE, Layout
from rigscope_exporter.usage.metrics import IDLE_UTILIZATION
from rigscope_exporter.usage.totals import OTHERS, Totals

MOST_HOLDERS = 64  # that have a series, on one GPU

_EMPTY_INSTANCE_BYTES = 100 << 20  # the driver itself takes less, and a CUDA context more


class Hold(NamedTuple):
    holder: Holder
    part: str
    start: float = -math.inf  # in seconds since 1970
    end: float = math.inf


class GpuMeter:
    def __init__(self, totals: Totals, gpu: Reading) -> None:
        self.labels = gpu.labels
        self.layout = Layout({}, {WHOLE: 1})
        self.allocated: list[Hold] = []  # what the allocation files say
        self.counted_until = gpu.monotonic
        self._totals = totals
        self._reading = gpu
        self._from_processes: list[Hold] = []
        self._idle_since: dict[str, float] = {}  # of each part that is idle
        self._is_idle: dict[str, bool | None] = {}
        self._last: tuple[float, float, Holder] | None = None  # held until, held since, by whom

    def count(self, gpu: Reading, monotonic: float, clock_offset: float) -> None:
        """Counts up to `monotonic`. With `clock_offset` added, that is the time since 1970."""
        start, end = self.counted_until + clock_offset, monotonic + clock_offset
        self.counted_until = monotonic
        before, self._reading = self._reading, gpu
        if gpu.processes or self._from_processes:
            self._follow_processes(gpu, start)
        holds = self._holds(start, end)
        if not holds:
            self._idle_since, self._is_idle = {}, {}
            return
        self._note_last_owner(holds, end)
        self._is_idle = {part: _is_idle(gpu, part) for part in self.layout.shares}
        self._idle_since = {
            part: self._idle_since.get(part, start) for part, idle in self._is_idle.items() if idle
        }
        watts = _mean_watts(before, gpu, end - start)
        edges = {time for hold in holds for time in hold[2:] if start < time < end}
        for first, last in pairwise([start, *sorted(edges), end]):
            self._divide([h for h in holds if h.start <= first < h.end], first, last, watts)

    def series(self, now: float) -> tuple[list[Sample], list[Sample]]:
        """The samples that seldom change, and the others."""
        if not (self.allocated or self._from_processes or self._last):
            return [], []
        holds = self._holds(now, now)
        self._note_last_owner(holds or self.allocated, now)
        starts = {(hold.holder, hold.part): hold.start for hold in holds}
        listed = sorted(starts)
        steady = [Sample("gpu_last_owner_info", 1, self._last[2]._asdict())] if self._last else []
        moving = []
        if len(listed) > MOST_HOLDERS:
            del listed[MOST_HOLDERS - 1 :]
            steady.append(Sample("gpu_allocation_info", 1, _labels(OTHERS, WHOLE)))
        for holder, part in listed:
            labels = _labels(holder, part)
            steady.append(Sample("gpu_allocation_info", 1, labels))
            parts = list(self._parts(part))
            if all(self._is_idle.get(each) is not None for each in parts):
                since = max(starts[holder, part], *(self._idle_since.get(p, now) for p in parts))
                moving.append(Sample("gpu_allocation_idle_seconds", round(now - since), labels))
        return steady, moving

    def _follow_processes(self, gpu: Reading, start: float) -> None:
        known = {hold[:2]: hold for hold in self._from_processes}
        found = dict.fromkeys(
            (p.holder, p.mig_instance if p.mig_instance in self.layout.shares else WHOLE)
            for p in gpu.processes
            if p.holder
        )
        self._from_processes = [known.get(key) or Hold(*key, start) for key in found]

    def _holds(self, start: float, end: float) -> list[Hold]:
        """Processes count only where no scheduler has named an owner."""
        holds = [hold for hold in self.allocated if hold.start <= end and hold.end > start]
        if not (holds and self._from_processes):
            return holds or self._from_processes
        taken = {part for hold in holds for part in self._parts(hold.part)}
        return holds + [h for h in self._from_processes if taken.isdisjoint(self._parts(h.part))]

    def _parts(self, part: str) -> Iterator[str]:
        """Whoever holds a whole GPU holds all of its MIG instances."""
        return iter(self.layout.shares if part == WHOLE else [part])

    def _divide(self, holds: list[Hold], start: float, end: float, watts: float | None) -> None:
        for part, share in self.layout.shares.items():
            holders = {hold.holder for hold in holds if hold.part in {WHOLE, part}}
            for holder in holders:
                total, seconds = self._totals.of(holder, end), (end - start) * share / len(holders)
                total.seconds += seconds
                if (is_idle := self._is_idle[part]) is not None:
                    total.idle_seconds = (total.idle_seconds or 0) + (seconds if is_idle else 0)
                if watts is not None:
                    total.joules = (total.joules or 0) + watts * seconds

    def _note_last_owner(self, holds: list[Hold], now: float) -> None:
        """The owner who held it last. Of those who hold it together, the one who came last."""
        ranked = [(min(h.end, now), h.start, h.holder) for h in holds if h.start <= now]
        self._last = max(filter(None, [self._last, *ranked]), default=None)


def _labels(holder: Holder, part: str) -> Labels:
    return {"mig_instance": part} | holder._asdict()


def _mean_watts(before: Reading, after: Reading, seconds: float) -> float | None:
    first, last = before.value("gpu_energy_joules_total"), after.value("gpu_energy_joules_total")
    if first is None or last is None:
        return None
    return if_possible("gpu_power_watts", (last - first) / seconds)  # negative after a reset


def _is_idle(gpu: Reading, part: str) -> bool | None:
    if part == WHOLE:
        busy = gpu.value("gpu_utilization_ratio")
        return None if busy is None else busy < IDLE_UTILIZATION
    own = {s.metric: s.value for s in gpu.samples if s.labels.get("mig_instance") == part}
    if (busy := own.get("gpu_mig_sm_active_ratio")) is not None:
        return busy < IDLE_UTILIZATION
    # Before Hopper an instance has no utilisation, so only an empty one is known to be idle.
    is_empty = own.get("gpu_mig_memory_used_bytes", math.inf) < _EMPTY_INSTANCE_BYTES
    return True if is_empty and all(p.mig_instance != part for p in gpu.processes) else None
