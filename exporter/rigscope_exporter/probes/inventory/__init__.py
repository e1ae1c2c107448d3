"""Describes the machine, for the `_info` series and for every record. Uses no network."""

import os
import platform
import socket
from collections.abc import Mapping
from pathlib import Path

import psutil
from msgspec.structs import replace

from rigscope_exporter.probes import surroundings
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory import cpu, mac, software
from rigscope_exporter.probes.inventory.host_id import host_id
from rigscope_exporter.probes.inventory.limits import read_limits
from rigscope_exporter.probes.inventory.model import Gpu, Hca, Inventory
from rigscope_exporter.probes.readings import Reading, Snapshot, devices_with
from rigscope_exporter.probes.sysfs import first_match, read_text


def take_inventory(
    settings: ProbeSettings, snapshot: Snapshot, environ: Mapping[str, str] = os.environ
) -> Inventory:
    # Imported here because the registry imports the host probe, which imports this module.
    from rigscope_exporter.probes.registry import GPU_PROBES  # noqa: PLC0415

    machine, found = describe_machine(settings, environ), devices_with(snapshot, "gpu")
    gpus = [*machine.gpus, *map(_describe_gpu, found)]
    fine = {"ok", "no_device", "disabled"}
    problems = {
        name: report.detail for name, report in snapshot.items() if report.reason not in fine
    }
    cuda_versions = (gpu.label("gpu_cuda_info", "version") for gpu in found)
    return replace(
        machine,
        gpu_count=len(gpus) if gpus or problems.keys().isdisjoint(GPU_PROBES) else None,
        gpus=gpus,
        cuda_driver_version=next(filter(None, cuda_versions), None),
        hcas=list(map(_describe_port, devices_with(snapshot, "port"))),
        environment=software.tuning_variables(environ),
        probe_problems=problems,
    )


def describe_machine(settings: ProbeSettings, environ: Mapping[str, str] = os.environ) -> Inventory:
    """The parts of the inventory that need no driver."""
    is_mac = platform.system() == "Darwin"
    machine = mac.describe_mac(settings) if is_mac else _describe_linux(settings, environ)
    return replace(
        machine,
        hostname=settings.hostname or socket.gethostname(),
        packages=software.installed_packages(),
        cuda_toolkit_version=software.cuda_toolkit_version(settings.rootfs, environ),
    )


def _describe_linux(settings: ProbeSettings, environ: Mapping[str, str]) -> Inventory:
    cpuinfo, dmi = cpu.read_cpuinfo(settings), surroundings.read_dmi(settings)
    processor, memory_bytes = cpu.describe_cpu(settings, cpuinfo), psutil.virtual_memory().total
    release = read_text(Path(settings.rootfs, "etc/os-release")) or ""
    cloud = surroundings.find_cloud(dmi, environ)
    return Inventory(
        hostname="",
        host_id=host_id(settings),
        cloud=cloud,
        instance_type=surroundings.instance_type(cloud, dmi),
        virtual_machine=surroundings.is_virtual_machine(dmi, cpuinfo),
        container=surroundings.in_container(environ),
        kubernetes=bool(environ.get("KUBERNETES_SERVICE_HOST")),
        slurm=bool(environ.get("SLURM_JOB_ID")),
        platform=platform.system(),
        os=first_match(r"""^PRETTY_NAME=["']?([^"'\n]+)""", release) or platform.system(),
        kernel=platform.release(),
        architecture=platform.machine(),
        cpu=processor,
        numa=cpu.numa_nodes(settings),
        memory_bytes=memory_bytes,
        limits=read_limits(settings, processor.logical_cores, memory_bytes),
    )


def _describe_gpu(gpu: Reading) -> Gpu:
    memory_bytes, width = gpu.value("gpu_memory_total_bytes"), gpu.value("gpu_memory_bus_bytes")
    clocks = (s for s in gpu.slow_samples if s.metric == "gpu_clock_max_hertz")
    hertz = next((clock.value for clock in clocks if clock.labels["clock"] == "memory"), None)
    return Gpu(
        index=int(gpu.labels["gpu"]),
        uuid=gpu.labels["uuid"] or None,
        vendor=gpu.label("gpu_info", "vendor"),
        model=gpu.label("gpu_info", "model"),
        driver=gpu.label("gpu_info", "driver"),
        memory_bytes=None if memory_bytes is None else int(memory_bytes),
        # The memory makes two transfers in each clock cycle that NVML reports.
        memory_bandwidth_bytes_per_second=2 * hertz * width if hertz and width else None,
        unified_memory=None if memory_bytes is None else False,
        error=gpu.error,
    )


def _describe_port(port: Reading) -> Hca:
    up = port.value("hca_up")
    return Hca(
        device=port.labels["device"],
        port=port.labels["port"],
        model=port.label("hca_info", "model"),
        firmware=port.label("hca_info", "firmware"),
        link_layer=port.label("hca_info", "link_layer"),
        rate_bytes_per_second=port.value("hca_rate_bytes_per_second"),
        active=None if up is None else bool(up),
    )
