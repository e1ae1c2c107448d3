"""An inventory as people read it."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from rich.table import Table

from rigscope.results.views import Gpu, Hca, Inventory
from rigscope.terminal.tables import pairs
from rigscope_exporter.records.units import format_quantity

_SURROUNDINGS = {
    "virtual_machine": "virtual machine",
    "container": "container",
    "kubernetes": "Kubernetes",
    "slurm": "Slurm job",
}


def inventory_table(inventory: Inventory) -> Table:
    return pairs(inventory_rows(inventory))


def inventory_rows(inventory: Inventory) -> dict[str, Any]:
    cpu, limits = inventory.cpu, inventory.limits
    model = [
        _if_known(f"{name} {{}}", getattr(cpu, name)) for name in ("family", "model", "stepping")
    ]
    hertz = cpu.max_clock_hertz
    rows = {
        "Host": _join([inventory.hostname, _if_known("id {}", inventory.host_id)]),
        "Cloud": _join([inventory.cloud, inventory.instance_type]) or "none",
        "Runs in": _join(
            text for field, text in _SURROUNDINGS.items() if getattr(inventory, field)
        ),
        "System": _join(getattr(inventory, field) for field in ("os", "kernel", "architecture")),
        "CPU": _join([cpu.brand, *model]),
        "Cores": _join(
            [
                _if_known("{} physical", cpu.physical_cores),
                _if_known("{} logical", cpu.logical_cores),
                _if_known("up to {:.2f} GHz", hertz and hertz / 1e9),
                _if_known("governor {}", cpu.governor),
            ]
        ),
        "Vectors": " ".join(cpu.vector_extensions),
        "Memory": _size(inventory.memory_bytes),
        "NUMA": [
            _join([f"node {n.node}: CPUs {n.cpus or 'none'}", _size(n.memory_bytes)])
            for n in inventory.numa
        ],
        "Limited to": _join([_if_known("{:g} CPUs", limits.cpus), _size(limits.memory_bytes)]),
        "GPUs": _counted(map(_gpu, inventory.gpus))
        or ("unknown" if inventory.gpu_count is None else "none"),
        "CUDA": _join(
            _if_known(f"{part} {{}}", getattr(inventory, f"cuda_{part}_version"))
            for part in ("driver", "toolkit")
        ),
        "RDMA ports": _ports(inventory.hcas) or "none",
        "Packages": _join(f"{name} {version}" for name, version in inventory.packages.items()),
        "Variables": [f"{name}={value}" for name, value in inventory.environment.items()],
        "Problems": [f"{probe}: {text}" for probe, text in inventory.probe_problems.items()],
    }
    return {title: value for title, value in rows.items() if value}


def _gpu(gpu: Gpu) -> str:
    memory = _size(gpu.memory_bytes)
    if memory and gpu.unified_memory:
        memory += " shared with the CPU"
    name = gpu.model or _if_known("{} GPU", gpu.vendor) or f"GPU {gpu.index}"
    return _join([name, memory, _if_known("driver {}", gpu.driver), gpu.error])


def _ports(ports: list[Hca]) -> list[str]:
    """The most common kind of port is counted. Each other port is listed by name."""
    usual = max(lines := list(map(_port, ports)), key=lines.count, default="")
    odd = [
        f"{p.device}/{p.port}: {line}"
        for p, line in zip(ports, lines, strict=True)
        if line != usual
    ]
    return _counted(line for line in lines if line == usual) + odd


def _port(port: Hca) -> str:
    rate = port.rate_bytes_per_second
    speed = "down" if port.active is False else _if_known("{:g} Gb/s", rate and rate * 8 / 1e9)
    return _join([port.model, port.link_layer, speed, _if_known("firmware {}", port.firmware)])


def _counted(lines: Iterable[str]) -> list[str]:
    return [f"{count} x {line}" for line, count in Counter(lines).items()]


def _size(count: float | None) -> str | None:
    return None if count is None else format_quantity(count, "bytes")


def _if_known(template: str, value: object) -> str | None:
    return None if value is None else template.format(value)


def _join(parts: Iterable[str | None]) -> str:
    return ", ".join(filter(None, parts))
