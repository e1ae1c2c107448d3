"""Follows who holds each GPU of the node, and counts what they use."""

import time
from collections.abc import Callable, Iterator

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Labels, Reading, Sample, Snapshot
from rigscope_exporter.probes.registry import GPU_PROBES
from rigscope_exporter.usage.allocations import Allocation, AllocationFolder
from rigscope_exporter.usage.gpu_meter import GpuMeter, Hold
from rigscope_exporter.usage.layout import layout_of
from rigscope_exporter.usage.totals import Totals

_Series = list[tuple[Labels, list[Sample]]]
_Key = tuple[str, str]  # a probe's name, and the GPU's index


class UsageMeter:
    """Not thread-safe. Call `update` about once for each reading."""

    def __init__(
        self,
        settings: ProbeSettings,
        folder: str,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._clock, self._wall_clock = settings, clock, wall_clock
        self._folder, self._totals = AllocationFolder(folder), Totals()
        self._meters: dict[_Key, GpuMeter] = {}
        self._described: dict[_Key, list[Sample]] = {}  # the slow samples behind each layout
        self._listed: list[Allocation] = []
        self._removed: list[Allocation] = []  # their last moments may not be counted yet

    def update(self, snapshot: Snapshot) -> None:
        now, wall_time = self._clock(), self._wall_clock()
        gpus = dict(_gpus(snapshot))
        has_changed = self._follow_gpus(gpus)
        if changes := self._folder.changes(wall_time):
            oldest = wall_time - 2 * self._settings.silent_seconds
            self._listed, removed = changes
            self._removed = [a for a in (*self._removed, *removed) if a.end > oldest]
        if has_changed or changes:
            self._assign()
        for key, gpu in gpus.items():
            # Time and energy are counted up to the same moment. A GPU that is down is still held.
            meter, until = self._meters[key], now if gpu.error else gpu.monotonic
            if until > meter.counted_until + 0.001:
                meter.count(gpu, until, wall_time - now)

    def series(self) -> tuple[_Series, _Series]:
        """Those that seldom change, and the others."""
        now = self._wall_clock()
        steady: _Series = [({}, [Sample("allocation_files_unreadable", self._folder.unreadable)])]
        moving = list(self._totals.series(now))
        for meter in self._meters.values():
            slow, fast = meter.series(now)
            steady.append((meter.labels, slow))
            moving.append((meter.labels, fast))
        return steady, moving

    def _follow_gpus(self, gpus: dict[_Key, Reading]) -> bool:
        """Whether a layout has changed. A GPU that is down keeps its layout."""
        has_changed = False
        for key in self._meters.keys() - gpus.keys():
            del self._meters[key], self._described[key]
        for key, gpu in gpus.items():
            meter = self._meters.get(key)
            if meter is None or meter.labels["uuid"] not in {"", gpu.labels["uuid"]}:
                meter = self._meters[key] = GpuMeter(self._totals, gpu)
            elif gpu.error or gpu.slow_samples is self._described[key]:
                continue
            owns_index = key == next(other for other in gpus if other[1] == key[1])
            layout = layout_of(gpu, owns_index=owns_index)
            has_changed |= layout != meter.layout
            meter.labels, meter.layout, self._described[key] = gpu.labels, layout, gpu.slow_samples
        return has_changed

    def _assign(self) -> None:
        for meter in self._meters.values():
            parts = meter.layout.parts
            meter.allocated = [
                Hold(a.holder, parts[a.gpu], a.start, a.end)
                for a in (*self._listed, *self._removed)
                if a.gpu in parts
            ]


def _gpus(snapshot: Snapshot) -> Iterator[tuple[_Key, Reading]]:
    for name in GPU_PROBES:
        for gpu in snapshot[name].devices if name in snapshot else ():
            yield (name, gpu.labels["gpu"]), gpu
