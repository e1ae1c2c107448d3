"""RDMA adapters, from sysfs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from exporter.probes.base import Device, Probe, ProbeDownError
from exporter.probes.readings import Metric, Sample
from exporter.probes.sysfs import list_folder, read_count, read_text

HCA_METRICS = (
    Metric("hca_up", "1 if the port is active; 0 if it is not, or does not answer."),
    Metric("hca_info", "What the port is.", ("link_layer", "model", "firmware")),
    Metric("hca_rate_bytes_per_second", "Current link rate, each way."),
    Metric("hca_transmit_bytes_total", "Bytes sent."),
    Metric("hca_receive_bytes_total", "Bytes received."),
)

_WORD_BYTES = 4  # whatever the link's width
_ACTIVE = ("4:", "5:")
_TRAFFIC = {"hca_transmit_bytes_total": "xmit", "hca_receive_bytes_total": "rcv"}


class HcaProbe(Probe):
    name = "hca"
    metrics = HCA_METRICS
    up_metric = "hca_up"

    def discover(self) -> Sequence[Device]:
        folder = self.settings.sys_path("class/infiniband")
        ports = [
            HcaPort(port)
            for adapter in list_folder(folder)
            for port in list_folder(adapter / "ports")
        ]
        if not ports:
            raise ProbeDownError("no_device", f"There is no RDMA adapter under {folder}.")
        return ports


class HcaPort(Device):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._adapter = folder.parent.parent
        super().__init__(str(folder), {"device": self._adapter.name, "port": folder.name})

    def read_slow(self) -> Iterator[Sample]:
        info = {
            "link_layer": read_text(self._folder / "link_layer") or "",
            "model": read_text(self._adapter / "hca_type") or "",
            "firmware": read_text(self._adapter / "fw_ver") or "",
        }
        yield Sample("hca_info", 1, info)

    def read_fast(self) -> Iterator[Sample]:
        if state := read_text(self._folder / "state"):
            yield Sample("hca_up", int(state.startswith(_ACTIVE)))
        if gigabits := re.match(r"\d+(\.\d+)?", read_text(self._folder / "rate") or ""):
            yield Sample("hca_rate_bytes_per_second", float(gigabits[0]) * 125_000_000)
        for metric, way in _TRAFFIC.items():
            wide = self._folder / f"counters_ext/port_{way}_data_64"
            words = read_count(
                wide if wide.exists() else self._folder / f"counters/port_{way}_data"
            )
            if words is not None:
                yield Sample(metric, words * _WORD_BYTES)
