"""The CPU and its NUMA layout, on Linux."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.model import Cpu, NumaNode
from rigscope_exporter.probes.sysfs import first_match, list_folder, read_count, read_text

_VECTOR_EXTENSION = re.compile(r"sse4_2|fma|f16c|avx\w*|amx\w*|asimd(?:hp|dp)?|s[vm]e2?|i8mm|bf16")


def read_cpuinfo(settings: ProbeSettings) -> dict[str, str]:
    """The first CPU's fields, by lower-case name."""
    fields: dict[str, str] = {}
    with suppress(OSError), Path(settings.procfs, "cpuinfo").open(errors="replace") as file:
        for line in file:
            name, _, value = (part.strip() for part in line.partition(":"))
            if not name and "model name" in fields:
                break  # the rest is slow on a large machine. Arm boards give their name last.
            fields.setdefault(name.lower(), value)
    return fields


def describe_cpu(settings: ProbeSettings, info: dict[str, str]) -> Cpu:
    def number(*names: str) -> int | None:
        for name in names:
            with suppress(KeyError, ValueError):
                return int(info[name], 0)
        return None

    is_arm = "cpu part" in info
    brands = ("model name", "model", "hardware") if is_arm else ("model name", "cpu")
    flags = (info.get("flags") or info.get("features") or "").split()
    # Not psutil.cpu_freq: it gives the governor's cap, and 0 where there is no cpufreq.
    policies = list_folder(settings.sys_path("devices/system/cpu/cpufreq"))
    kilohertz = max((read_count(p / "cpuinfo_max_freq") or 0 for p in policies), default=0)
    governors = {read_text(policy / "scaling_governor") for policy in policies}
    megahertz = first_match(r"^(\d{1,6}(?:\.\d+)?)$", info.get("cpu mhz", ""))
    return Cpu(
        brand=next(filter(None, map(info.get, brands)), None),
        vendor=info.get("vendor_id") or info.get("cpu implementer"),
        family=number("cpu family", "cpu architecture"),
        model=number("cpu part", "model"),
        stepping=number("stepping", "cpu revision"),
        physical_cores=psutil.cpu_count(logical=False),
        logical_cores=psutil.cpu_count(),
        vector_extensions=sorted(filter(_VECTOR_EXTENSION.fullmatch, flags)),
        governor=",".join(sorted(filter(None, governors))) or None,
        max_clock_hertz=kilohertz * 1000 or None,
        clock_hertz=round(float(megahertz or 0) * 1e6) or None,
    )


def numa_nodes(settings: ProbeSettings) -> list[NumaNode]:
    nodes = []
    for folder in list_folder(settings.sys_path("devices/system/node")):
        if number := first_match(r"^node([0-9]+)$", folder.name):
            kibibytes = first_match(r"MemTotal:\s+(\d+)", read_text(folder / "meminfo") or "")
            memory_bytes = int(kibibytes) * 1024 if kibibytes else None
            nodes.append(NumaNode(int(number), read_text(folder / "cpulist") or "", memory_bytes))
    return nodes
