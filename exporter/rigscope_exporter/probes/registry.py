"""Every probe. To add a probe, write its module and list its class here."""

from rigscope_exporter.probes.base import Probe
from rigscope_exporter.probes.gpu.amd import AmdProbe
from rigscope_exporter.probes.gpu.base import GpuProbe
from rigscope_exporter.probes.gpu.kunlun import KunlunProbe
from rigscope_exporter.probes.gpu.nvidia import NvidiaProbe
from rigscope_exporter.probes.hca import HcaProbe
from rigscope_exporter.probes.host import HostProbe
from rigscope_exporter.probes.kernel_log import KernelProbe

_ALL: tuple[type[Probe], ...] = (
    HostProbe,
    NvidiaProbe,
    AmdProbe,
    KunlunProbe,
    HcaProbe,
    KernelProbe,
)

PROBES = {probe.name: probe for probe in _ALL}
DEVICE_PROBES = tuple(probe.name for probe in _ALL if probe.up_metric)
GPU_PROBES = tuple(probe.name for probe in _ALL if issubclass(probe, GpuProbe))
