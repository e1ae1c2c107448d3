"""Reduces a recording to a summary, one line at a time."""

from collections import defaultdict
from collections.abc import Iterable

from rigscope.telemetry.health import HealthTally
from rigscope.telemetry.summary import (
    ForeignProcess,
    GpuSummary,
    HostSummary,
    NodeSummary,
    PortSummary,
    Throttle,
)
from rigscope.telemetry.table import LOCAL, SOURCES, GpuLine, Line, PortLine
from rigscope.telemetry.tallies import Clock, Growth, Growths, Level
from rigscope_exporter.probes.ranges import MOST_GPU_WATTS
from rigscope_exporter.records.units import MEBIBYTE

_LOADED_PERCENT = 30
_MOST_FOREIGN_PROCESSES = 8
# A power brake is a fault of the supply, which a health check reports. No power limit would help.
_THROTTLE_REASONS = {"thermal": {"sw_thermal", "hw_thermal"}, "power_cap": {"sw_power_cap"}}
_GPU_LEVELS = [field for field, source in SOURCES[GpuLine].items() if source.mean or source.peak]


def summarise_nodes(lines: Iterable[Line], interval_seconds: float) -> list[NodeSummary]:
    nodes: dict[str, _Node] = {}
    for line in lines:
        if line.source not in nodes:
            nodes[line.source] = _Node(line, longest_gap_seconds(interval_seconds))
        nodes[line.source].add(line)
    return [node.summary() for node in nodes.values()]


def longest_gap_seconds(interval_seconds: float) -> float:
    """A longer time between samples counts as missing. Another node may sample more slowly."""
    return max(5 * interval_seconds, 20.0)


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 6)


class _Gpu:
    def __init__(self, first: GpuLine, gap_seconds: float, *, local: bool) -> None:
        self._last, self._clock = first, Clock(gap_seconds)
        self._levels = {name: Level() for name in _GPU_LEVELS}
        self._clock_while = {"thermal": Level(), "power_cap": Level()}
        self._throttled_seconds = dict.fromkeys(self._clock_while, 0.0)
        self._energy, self._ecc = Growth(), Growth()
        self._energy_clock = Clock(gap_seconds)
        # Our own count starts with the run, whereas an exporter's may be weeks old.
        self._earlier_xids = {} if local else first.xids
        self._foreign: dict[tuple[str, bool], tuple[Level, Level]] = {}
        self._found = GpuSummary(index=first.index)

    def add(self, gpu: GpuLine) -> None:
        found = self._found
        found.uuid = gpu.uuid or found.uuid
        found.xids = {
            x: n - self._earlier_xids.get(x, 0) for x, n in gpu.xids.items()
        } or found.xids
        if gpu.error:
            found.is_forbidden = gpu.unread == "not_allowed"
            found.error = found.error if gpu.unread == "not_read_yet" else gpu.error
            return
        self._last, seconds = gpu, self._clock.tick(gpu.monotonic)
        found.seconds += seconds
        self._energy.add(gpu.energy_j)
        if gpu.energy_j is not None:
            self._energy_clock.tick(gpu.monotonic)
        self._ecc.add(gpu.ecc_uncorrected)
        for name, level in self._levels.items():
            level.add(getattr(gpu, name), seconds)
        if gpu.throttled:
            self._add_throttling(gpu, seconds)
        if (gpu.gpu_util_pct or 0) >= _LOADED_PERCENT:
            self._add_link(gpu, seconds)
        for process in gpu.processes:
            found.used_by_workload |= process.owner == "workload"
            key = (process.command, process.owner == "container")
            has_room = key in self._foreign or len(self._foreign) < _MOST_FOREIGN_PROCESSES
            if process.owner in {"other", "container"} and has_room:
                memory, busy = self._foreign.setdefault(key, (Level(), Level()))
                memory.add(process.memory_mib, seconds)
                busy.add(process.util_pct, seconds)

    def _add_throttling(self, gpu: GpuLine, seconds: float) -> None:
        for kind, reasons in _THROTTLE_REASONS.items():
            if not reasons.isdisjoint(gpu.throttled):
                self._throttled_seconds[kind] += seconds
                self._clock_while[kind].add(gpu.sm_clock_mhz, seconds)

    def _add_link(self, gpu: GpuLine, seconds: float) -> None:
        self._found.loaded_seconds += seconds
        pairs = {
            "gen ": (gpu.pcie_gen, gpu.pcie_max_gen),
            "x": (gpu.pcie_width, gpu.pcie_max_width),
        }
        below = [
            f"{p}{now:g} of {p}{most:g}"
            for p, (now, most) in pairs.items()
            if now and most and now < most
        ]
        if below and seconds:
            self._found.narrow_link_seconds += seconds
            self._found.narrow_link = " and ".join(below)

    def _reduce_table_fields(self) -> None:
        for field, source in SOURCES[GpuLine].items():
            level = self._levels.get(field, Level())
            for name, value in (
                (source.mean, level.mean),
                (source.peak, level.peak),
                (source.last, getattr(self._last, field)),
            ):
                if name:
                    setattr(self._found, name, _scaled(value, source.unit))

    def summary(self, whole_seconds: float | None) -> GpuSummary:
        """`whole_seconds` is the length of the measured part, if the recording has all of it."""
        found, last = self._found, self._last
        found.vendor, found.mig_uuids = last.vendor, last.mig_uuids
        found.integrated, found.pci_address = last.integrated, last.pci_address
        found.rocm_numbers = last.rocm_numbers
        found.nvlinks_up = last.nvlinks_up
        found.xids = {xid: count for xid, count in found.xids.items() if count > 0}
        self._reduce_table_fields()
        if last.integrated:  # an APU reports only its reserved memory, but uses the other RAM too
            found.peak_memory_bytes = None
        found.ecc_uncorrected = self._ecc.total or 0
        # Energy from only a part of the run would be mistaken for the total.
        span = self._energy_clock.span_seconds
        whole = whole_seconds is not None and span > 0 and whole_seconds - span <= 1.5 + span / 50
        jumped = (self._energy.total or 0) > MOST_GPU_WATTS * (span + 1)
        if whole and not (found.error or self._energy.was_reset or jumped):
            found.energy_joules = _scaled(self._energy.total, 1)
            found.energy_integrated = last.energy_integrated
        for kind, seconds in self._throttled_seconds.items():
            if seconds:
                hertz = _scaled(self._clock_while[kind].mean, 1e6)
                setattr(found, kind, Throttle(share=seconds / found.seconds, clock_hertz=hertz))
        found.strangers = [
            ForeignProcess(
                command=command,
                in_other_container=contained,
                peak_memory_bytes=_scaled(held.peak, MEBIBYTE),
                utilization_ratio=_scaled(used.mean, used.seconds / found.seconds / 100),
            )
            for (command, contained), (held, used) in self._foreign.items()
            if found.seconds
        ]
        return found


class _Port:
    def __init__(self, name: str, gap_seconds: float) -> None:
        self._found, self._clock = PortSummary(name=name), Clock(gap_seconds)
        self._bytes, self._speeds = (Growth(), Growth()), (Level(), Level())
        self._faults, self._congestion = Growths(), Growths()

    def add(self, port: PortLine) -> None:
        found, seconds = self._found, self._clock.tick(port.monotonic)
        found.seconds += seconds
        found.went_down |= found.active and port.up is False
        if port.up:
            found.active, found.rate_bytes_per_second = True, port.rate_bytes_per_second
        counts = (port.transmit_bytes, port.receive_bytes)
        for count, growth, speed in zip(counts, self._bytes, self._speeds, strict=True):
            step = growth.add(count)
            if seconds and count is not None:
                speed.add(step / seconds, seconds)
        self._faults.add(port.faults)
        self._congestion.add(port.congestion)

    def summary(self) -> PortSummary:
        found, (sent, received) = self._found, self._speeds
        found.transmit_bytes_per_second, found.peak_transmit_bytes_per_second = sent.mean, sent.peak
        found.receive_bytes_per_second = received.mean
        found.peak_receive_bytes_per_second = received.peak
        found.faults, found.congestion = self._faults.risen(), self._congestion.risen()
        return found


class _Node:
    def __init__(self, first: Line, gap_seconds: float) -> None:
        self._first = self._last = first
        self._gap_seconds = gap_seconds
        self._gpus: dict[tuple[int, str], _Gpu] = {}
        self._ports: dict[str, _Port] = {}
        self._growths: dict[str, Growth] = defaultdict(Growth)
        self._host, self._vram = HostSummary(), Level()
        self._health = HealthTally()
        self._clock = Clock(gap_seconds)

    def add(self, line: Line) -> None:
        self._last = line
        for gpu in line.gpus:
            if (key := (gpu.index, gpu.uuid)) not in self._gpus:
                unnamed = self._gpus.pop((gpu.index, ""), None)  # its UUID was not known before
                self._gpus[key] = unnamed or _Gpu(
                    gpu, self._gap_seconds, local=line.source == LOCAL
                )
            self._gpus[key].add(gpu)
        for name, port in line.hcas.items():
            if name not in self._ports:
                self._ports[name] = _Port(name, self._gap_seconds)
            self._ports[name].add(port)
        self._add_host(line)
        self._health.add(line)

    def _add_host(self, line: Line) -> None:
        host, found = line.host, self._host
        for name in ("cpu_busy_seconds", "cpu_all_seconds", "swapped_bytes", "cpu_energy_j"):
            self._growths[name].add(getattr(host, name))
        found.cpus = host.cpus or found.cpus
        if (free := host.memory_available_bytes) is not None:
            found.least_available_bytes = min(free, found.least_available_bytes or free)
        if tree := line.workload:
            self._growths["workload"].add(tree.cpu_seconds)
            self._growths["observer"].add(tree.observer_cpu_seconds)
            ours = (p for gpu in line.gpus for p in gpu.processes if p.owner == "workload")
            vram_bytes = MEBIBYTE * sum(process.memory_mib or 0 for process in ours)
            self._vram.add(vram_bytes, self._clock.tick(line.monotonic))
            found.peak_workload_ram_bytes = (
                max(tree.rss_bytes, found.peak_workload_ram_bytes or 0) or None
            )
            found.peak_workload_vram_bytes = (
                max(vram_bytes, found.peak_workload_vram_bytes or 0) or None
            )

    def summary(self) -> NodeSummary:
        seconds, is_whole = self._last.monotonic - self._first.monotonic, self._last.mark == "end"
        host, total = self._host, {name: growth.total for name, growth in self._growths.items()}
        host.swapped_bytes = total["swapped_bytes"]
        host.workload_vram_bytes = self._vram.mean or None
        host.cpu_energy_joules = total["cpu_energy_j"] if is_whole else None
        busy, capacity = total["cpu_busy_seconds"], total["cpu_all_seconds"]
        if host.cpus and capacity and busy is not None:
            host.busy_cpus = round(host.cpus * busy / capacity, 3)
            if seconds and (workload := total.get("workload")) is not None:
                host.workload_cpus = round(workload / seconds, 3)
                ours = (workload + (total["observer"] or 0)) / seconds
                host.other_cpus = round(max(0.0, host.busy_cpus - ours), 3)
        return NodeSummary(
            source=self._first.source,
            hostname=self._first.hostname,
            seconds=seconds,
            gpus=[gpu.summary(seconds if is_whole else None) for gpu in self._gpus.values()],
            ports=[port.summary() for port in self._ports.values()],
            host=host,
            health=self._health.summary(),
        )
