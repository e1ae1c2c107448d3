"""Every probe. A new one is one module and one entry here."""

from exporter.probes.amd import AmdProbe
from exporter.probes.base import Probe
from exporter.probes.hca import HcaProbe
from exporter.probes.host import HostProbe
from exporter.probes.kunlun import KunlunProbe
from exporter.probes.nvidia import NvidiaProbe

_ALL: tuple[type[Probe], ...] = (HostProbe, NvidiaProbe, AmdProbe, KunlunProbe, HcaProbe)

PROBES = {probe.name: probe for probe in _ALL}
DEVICE_PROBES = tuple(probe.name for probe in _ALL if probe.up_metric)
