"""RDMA adapters, from sysfs."""

from collections.abc import Sequence

from rigscope_exporter.probes.base import Device, Probe, ProbeDownError
from rigscope_exporter.probes.hca.adapters import FOLDER, find_adapters
from rigscope_exporter.probes.hca.port import HcaPort
from rigscope_exporter.probes.hca.tables import HCA_METRICS
from rigscope_exporter.probes.sysfs import list_names


class HcaProbe(Probe):
    name = "hca"
    title = "RDMA ports"
    notes = "Every RDMA metric has the labels `device` and `port`."
    lists_readings_on_page = False  # the page has a table of ports
    metrics = HCA_METRICS
    up_metric = "hca_up"

    def discover(self) -> Sequence[Device]:
        adapters = find_adapters(self.settings)
        ports = [HcaPort(a, number) for a in adapters for number in list_names(f"{a}/ports")]
        if ports:
            return ports
        folder = self.settings.sys_path(FOLDER)
        if list_names(folder) and not adapters:
            detail = "The device-include and device-exclude settings leave out every RDMA adapter."
            raise ProbeDownError("no_device", detail)
        raise ProbeDownError("no_device", f"There is no RDMA adapter under {folder}.")
