"""The recipe in docs/development.md: a new probe is one file and its entry in the registry."""

import shutil
import subprocess
import sys

from tests.rig import fakesys
from tests.rig.processes import REPOSITORY

PROBE = """
from rigscope_exporter.probes.base import Device, Probe
from rigscope_exporter.probes.readings import Metric, Sample
from rigscope_exporter.probes.sysfs import list_folder, read_text


class Zone(Device):
    def __init__(self, folder):
        super().__init__(folder.name, {"zone": folder.name})
        self._folder = folder

    def read_fast(self):
        yield Sample("zone_celsius", int(read_text(self._folder / "temp")) / 1000)


class ThermalProbe(Probe):
    name = "thermal"
    metrics = (Metric("zone_celsius", "Temperature of the zone.", possible=(-60, 150)),)

    def discover(self):
        return [Zone(folder) for folder in list_folder(self.settings.sys_path("class/thermal"))]
"""


def test_a_new_probe_reaches_the_scrape_the_page_and_the_docs(start_exporter, sysfs, tmp_path):
    package = shutil.copytree(
        REPOSITORY / "exporter/rigscope_exporter", tmp_path / "copy/rigscope_exporter"
    )
    (package / "probes/thermal.py").write_text(PROBE)
    registry = package / "probes/registry.py"
    entry = "from .thermal import ThermalProbe\n_ALL += (ThermalProbe,)\nPROBES ="
    registry.write_text(registry.read_text().replace("\nPROBES =", "\n" + entry))
    for zone, millidegrees in (("outside", -5500), ("broken", 65_535_000)):
        fakesys.put(sysfs / "class/thermal" / zone / "temp", millidegrees)
    env = {"PYTHONPATH": str(package.parent)}

    exporter = start_exporter("--no-collector.nvidia", env=env)
    code = "from scripts.generate import generated_files; print(*generated_files().values())"
    docs = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY, env=env, text=True)

    exporter.until(lambda s: s.by("zone", "zone_celsius") == {"outside": -5.5})
    assert "<td>zone_celsius</td><td>zone=outside</td><td>-5.5</td>" in exporter.get("/").text
    assert "| `zone_celsius` | gauge |  | Temperature of the zone. |" in docs
    assert "`--no-collector.thermal`" in docs
