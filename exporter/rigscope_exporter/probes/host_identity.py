"""The inventory, as the host probe's `_info` series."""

import time
from collections.abc import Iterator

from rigscope_exporter.probes.base import Device, ProbeSettings
from rigscope_exporter.probes.inventory import describe_machine
from rigscope_exporter.probes.inventory.model import Inventory
from rigscope_exporter.probes.readings import Metric, Sample, known

_HOST = ("hostname", "host_id", "os", "kernel", "architecture", "cloud", "instance_type")
_CPU = ("brand", "family", "model", "stepping", "vector_extensions", "governor")
_SURROUNDINGS = ("virtual_machine", "container", "kubernetes", "slurm")
_REFRESH_SECONDS = 300  # a governor or a package changes rarely, and takes long to look up

IDENTITY_METRICS = (
    Metric(
        "host_info", "The machine's identity. Use it to join results to hardware.", (*_HOST, "cpu")
    ),
    Metric("host_cpu_info", "The CPU's model and settings.", _CPU),
    Metric("host_runs_in", "1 if the exporter runs in this kind of environment.", ("kind",)),
    Metric("host_numa_info", "A NUMA node and its CPUs.", ("numa_node", "cpus")),
    Metric("host_software_info", "Software installed with the exporter.", ("package", "version")),
    Metric("host_cores", "Physical cores."),
    Metric("host_limit_cpus", "CPUs that the exporter's container may use, if it is limited."),
    Metric("host_limit_memory_bytes", "Memory that the exporter's container may use, if limited."),
)


class Identity(Device):
    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__("identity", {})
        self._settings = settings
        self._samples: list[Sample] = []
        self._due = 0.0

    def read_fast(self) -> list[Sample]:
        return []

    def read_slow(self) -> list[Sample]:
        if time.monotonic() >= self._due:
            self._samples = list(_samples(describe_machine(self._settings)))
            self._due = time.monotonic() + _REFRESH_SECONDS
        return self._samples


def _samples(machine: Inventory) -> Iterator[Sample]:
    yield Sample("host_info", 1, _labels(machine, _HOST) | {"cpu": machine.cpu.brand or ""})
    yield Sample("host_cpu_info", 1, _labels(machine.cpu, _CPU))
    for kind in _SURROUNDINGS:
        if (inside := getattr(machine, kind)) is not None:
            yield Sample("host_runs_in", int(inside), {"kind": kind})
    for node in machine.numa:
        yield Sample("host_numa_info", 1, {"numa_node": str(node.node), "cpus": node.cpus})
    for name, version in {**machine.packages, "cuda-toolkit": machine.cuda_toolkit_version}.items():
        if version:
            yield Sample("host_software_info", 1, {"package": name, "version": version})
    yield from known(
        [
            ("host_cores", machine.cpu.physical_cores),
            ("host_limit_cpus", machine.limits.cpus),
            ("host_limit_memory_bytes", machine.limits.memory_bytes),
        ]
    )


def _labels(source: object, names: tuple[str, ...]) -> dict[str, str]:
    def text(value: object) -> str:
        return ",".join(value) if isinstance(value, list) else "" if value is None else str(value)

    return {name: text(getattr(source, name)) for name in names}
