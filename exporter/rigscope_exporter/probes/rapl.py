"""The CPU packages' energy, where RAPL is readable. Usually only root may read it."""

import re
from collections.abc import Iterator

from rigscope_exporter.probes.base import Device, ProbeSettings
from rigscope_exporter.probes.readings import Sample
from rigscope_exporter.probes.sysfs import list_folder, read_count, read_text


class CpuEnergy(Device):
    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__("energy", {})
        # Not their parts, such as intel-rapl:0:1, and not `psys`: those count the same joules.
        self.packages = [
            zone
            for zone in list_folder(settings.sys_path("class/powercap"))
            if re.fullmatch(r"intel-rapl:\d+", zone.name)
            and (read_text(zone / "name") or "").startswith("package")
            and read_count(zone / "energy_uj") is not None
        ]
        self._last: list[int] = []
        self._microjoules = 0

    def read_fast(self) -> Iterator[Sample]:
        counts = [n for zone in self.packages if (n := read_count(zone / "energy_uj")) is not None]
        if len(counts) < len(self.packages):
            return
        for zone, before, now in zip(self.packages, self._last, counts, strict=False):
            wrapped = (read_count(zone / "max_energy_range_uj") or before) if now < before else 0
            self._microjoules += now - before + wrapped
        self._last = counts
        yield Sample("host_cpu_energy_joules_total", self._microjoules / 1e6)
