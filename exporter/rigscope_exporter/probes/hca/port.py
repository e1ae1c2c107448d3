"""Reads one port of an RDMA adapter."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from rigscope_exporter.probes import pci
from rigscope_exporter.probes.base import Device
from rigscope_exporter.probes.hca.tables import HEALTH, MAXIMA, TRAFFIC, WAIT_METRIC, Source
from rigscope_exporter.probes.readings import Sample, known
from rigscope_exporter.probes.sysfs import OpenFiles, as_count, list_names, read_count, read_text

# Marks the adapters that manage NVSwitch on B200 and B300. They are not part of the fabric.
# Only root can read the mark.
_SWITCH_MANAGER = "SMDL=SW_MNG"
_ACTIVE_STATES = {4, 5}
_LEADING_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")
_BYTES_PER_GIGABIT = 125_000_000
_BACK_OFF_SECONDS = (1.0, 300.0)  # first, longest


class HcaPort(Device):
    def __init__(self, adapter: Path, port: str) -> None:
        # Strings, because joining Paths would cost more than reading the files.
        self._adapter, self._folder = str(adapter), f"{adapter}/ports/{port}"
        super().__init__(self._folder, {"device": adapter.name, "port": port})
        self._paths: dict[str, str] = {}  # the counter files present, by "folder/name"
        self._attachment: tuple[pci.Place | None, str] | None = None
        self._sources: dict[str, Source] = {}
        self._open, self._state_path = OpenFiles(), f"{self._folder}/state"  # such as "4: ACTIVE"
        self._failures: dict[str, tuple[float, float]] = {}  # file: next try, last pause

    def read_slow(self) -> Iterator[Sample]:
        if self._attachment is None and _SWITCH_MANAGER in (
            read_text(f"{self._adapter}/device/vpd") or ""
        ):
            self.labels = {}
        self._attachment = self._attachment or self._find_attachment()
        if not self.labels:
            return
        self._paths = self._list_counters()
        self._open.close()
        for metric in filter(self._may_change_source, TRAFFIC):
            totals = {s: total for s in TRAFFIC[metric] if (total := self._total(s)) is not None}
            if totals:  # a lower count has fewer bits, or the driver does not update it
                self._sources[metric] = max(totals, key=totals.__getitem__)
        yield from self._identity(*self._attachment)
        if (gigabits := self._leading_number("rate")) is not None:
            yield Sample("hca_rate_bytes_per_second", gigabits * _BYTES_PER_GIGABIT)
        yield from self._health()

    def _may_change_source(self, metric: str) -> bool:
        """False once the source is counting: a switch would make rate() spike."""
        source = self._sources.get(metric)
        if source is None:
            return True
        total = self._total(source)
        return total is not None and total // source.scale in {0, MAXIMA.get(source.files[0])}

    def read_fast(self) -> Iterator[Sample]:
        if not self.labels:
            return
        if (state := as_count(self._open.read(self._state_path).partition(b":")[0])) is not None:
            yield Sample("hca_up", int(state in _ACTIVE_STATES))
            yield Sample("hca_state", float(state))
        for metric, source in self._sources.items():
            if (total := self._total(source)) is not None:
                yield Sample(metric, total)
                file, count = source.files[0], total // source.scale
                if count == MAXIMA.get(file) or metric == WAIT_METRIC:
                    yield from _saturation(file, count)

    def _total(self, source: Source) -> int | None:
        total = 0
        for file in source.files:
            if (count := self._count(file, keeps_open=True)) is None:
                return None
            total += count
        return total * source.scale

    def _find_attachment(self) -> tuple[pci.Place | None, str]:
        """The adapter's place on the PCI tree and its driver, which never change."""
        driver = Path(self._adapter, "device/driver")
        return pci.place_of(driver.parent), driver.readlink().name if driver.is_symlink() else ""

    def _identity(self, place: pci.Place | None, driver: str) -> Iterator[Sample]:
        info = {
            "link_layer": read_text(f"{self._folder}/link_layer") or "",
            "model": read_text(f"{self._adapter}/hca_type") or "",
            "firmware": read_text(f"{self._adapter}/fw_ver") or "",
            "driver": driver,
            "pci_address": place.address if place else "",
        }
        yield Sample("hca_info", 1, info)
        if info["link_layer"] == "Ethernet" and self._is_bond():
            yield Sample("hca_bond_info", 1)
        yield from known([("hca_physical_state", self._leading_number("phys_state"))])
        if place:
            yield from known([("hca_numa_node", place.numa_node)])
            yield from pci.link_samples("hca", f"{self._adapter}/device")

    def _is_bond(self) -> bool:
        interface = read_text(f"{self._folder}/gid_attrs/ndevs/0") or ""
        return "bond" in self.labels["device"] or interface.startswith("bond")

    def _health(self) -> Iterator[Sample]:
        seen = set()
        for file in self._paths:
            name = file.partition("/")[2]
            if name in HEALTH and name not in seen and (count := self._count(file)) is not None:
                seen.add(name)
                yield Sample(
                    HEALTH[name], count, {} if name == "link_downed" else {"counter": name}
                )
                yield from _saturation(file, count)

    def _list_counters(self) -> dict[str, str]:
        folders = {n: f"{self._folder}/{n}" for n in ("counters", "counters_ext", "hw_counters")}
        # Older EFA drivers count for the whole adapter. With one port, that is the port's count.
        if (
            not Path(folders["hw_counters"]).is_dir()
            and len(list_names(f"{self._adapter}/ports")) == 1
        ):
            folders["hw_counters"] = f"{self._adapter}/hw_counters"
        return {
            f"{kind}/{name}": f"{folder}/{name}"
            for kind, folder in folders.items()
            for name in list_names(folder)
        }

    def _count(self, file: str, *, keeps_open: bool = False) -> int | None:
        """Backs off from a file that fails: a read is a firmware command, and may be logged."""
        failure = self._failures.get(file)
        if file not in self._paths or (failure and time.monotonic() < failure[0]):
            return None
        path = self._paths[file]
        count = as_count(self._open.read(path)) if keeps_open else read_count(path)
        if count is None:
            first, longest = _BACK_OFF_SECONDS
            pause = min(2 * failure[1], longest) if failure else first
            self._failures[file] = (time.monotonic() + pause, pause)
        elif failure:
            del self._failures[file]
        return count

    def _leading_number(self, name: str) -> float | None:
        match = _LEADING_NUMBER.match(read_text(f"{self._folder}/{name}") or "")
        return float(match[0]) if match else None


def _saturation(file: str, count: int) -> Iterator[Sample]:
    if file in MAXIMA:
        yield Sample(
            "hca_saturated", int(count == MAXIMA[file]), {"counter": file.partition("/")[2]}
        )
