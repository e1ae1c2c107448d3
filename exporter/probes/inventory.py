"""Describes the machine, for `host_info` and for every record."""

import functools
import platform
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from exporter.probes.base import ProbeSettings
from exporter.probes.host_id import host_id
from exporter.probes.readings import Reading, Snapshot, devices_with
from exporter.probes.sysfs import list_folder, read_count, read_text
from exporter.probes.tools import run_tool

CommandRunner = Callable[[list[str]], str | None]


class Cpu(msgspec.Struct, frozen=True):
    model: str | None
    physical_cores: int | None
    logical_cores: int | None
    max_clock_hertz: int | None
    clock_hertz: int | None  # when the inventory was taken


class Gpu(msgspec.Struct, frozen=True, kw_only=True):
    index: int
    uuid: str | None = None
    vendor: str | None = None
    model: str | None = None
    driver: str | None = None
    memory_bytes: int | None = None
    unified_memory: bool = False
    error: str | None = None


class Inventory(msgspec.Struct, frozen=True, kw_only=True):
    host_id: str | None
    cpu: Cpu
    memory_bytes: int
    gpus: list[Gpu] = []
    platform: str
    os: str
    kernel: str
    architecture: str
    apple_silicon: bool = False
    probe_problems: dict[str, str] = {}  # why the list of GPUs may be incomplete


def take_inventory(settings: ProbeSettings, snapshot: Snapshot) -> Inventory:
    machine = describe_machine(settings)
    return msgspec.structs.replace(
        machine,
        gpus=[*machine.gpus, *map(_describe_gpu, devices_with(snapshot, "gpu"))],
        probe_problems={
            name: report.detail
            for name, report in snapshot.items()
            if report.reason not in {"ok", "no_device", "disabled"}
        },
    )


@functools.cache
def describe_machine(settings: ProbeSettings) -> Inventory:
    """All that needs no driver."""
    if platform.system() == "Darwin":
        return describe_mac(settings, _output_of)
    cpuinfo = ""
    with suppress(OSError):
        cpuinfo = Path(settings.procfs, "cpuinfo").read_text(errors="replace")
    megahertz = _first(r"^cpu MHz\s*: (\d+(?:\.\d+)?)", cpuinfo)
    return Inventory(
        host_id=host_id(settings),
        cpu=Cpu(
            model=_first(r"^(?:model name|Model|Hardware|cpu)\s*: (.+)", cpuinfo),
            physical_cores=psutil.cpu_count(logical=False),
            logical_cores=psutil.cpu_count(),
            max_clock_hertz=_max_clock_hertz(settings),
            clock_hertz=round(float(megahertz) * 1e6) if megahertz else None,
        ),
        memory_bytes=psutil.virtual_memory().total,
        platform=platform.system(),
        os=_distribution(settings.rootfs) or platform.system(),
        kernel=platform.release(),
        architecture=platform.machine(),
    )


def describe_mac(settings: ProbeSettings, run: CommandRunner) -> Inventory:
    def sysctl(name: str) -> str | None:
        return run(["/usr/sbin/sysctl", "-n", name])

    def count(name: str) -> int | None:
        text = sysctl(name)
        return int(text) if text and text.isdigit() else None

    chip = sysctl("machdep.cpu.brand_string")
    # Under Rosetta the machine calls itself x86_64, and makes up a clock rate.
    apple = 1 in {count("hw.optional.arm64"), count("sysctl.proc_translated")}
    memory_bytes = count("hw.memsize") or psutil.virtual_memory().total
    registry = run(["/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice"]) or ""
    gpu = Gpu(index=0, vendor="apple", model=chip, memory_bytes=memory_bytes, unified_memory=True)
    return Inventory(
        host_id=host_id(settings, _first(r'"IOPlatformUUID" = "(.+)"', registry)),
        cpu=Cpu(
            model=chip,
            physical_cores=count("hw.physicalcpu"),
            logical_cores=count("hw.logicalcpu"),
            max_clock_hertz=None if apple else count("hw.cpufrequency_max"),
            clock_hertz=None,
        ),
        memory_bytes=memory_bytes,
        gpus=[gpu] if apple else [],
        platform="Darwin",
        os=f"macOS {sysctl('kern.osproductversion') or ''}".strip(),
        kernel=platform.release(),
        architecture="arm64" if apple else "x86_64",
        apple_silicon=apple,
    )


def _describe_gpu(reading: Reading) -> Gpu:
    sample = reading.find("gpu_info")
    info = sample.labels if sample else {}
    memory_bytes = reading.value("gpu_memory_total_bytes")
    return Gpu(
        index=int(reading.labels["gpu"]),
        uuid=reading.labels["uuid"] or None,
        vendor=info.get("vendor"),
        model=info.get("model") or None,
        driver=info.get("driver") or None,
        memory_bytes=None if memory_bytes is None else int(memory_bytes),
        error=reading.error,
    )


def _max_clock_hertz(settings: ProbeSettings) -> int | None:
    # psutil gives the governor's cap, and 0 where there is no cpufreq.
    policies = list_folder(settings.sys_path("devices/system/cpu/cpufreq"))
    kilohertz = max((read_count(p / "cpuinfo_max_freq") or 0 for p in policies), default=0)
    return kilohertz * 1000 or None


def _distribution(rootfs: str) -> str | None:
    text = read_text(Path(rootfs, "etc/os-release")) or ""
    return _first(r"""^PRETTY_NAME=["']?([^"'\n]+)""", text)


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1].strip() if match else None


def _output_of(command: list[str]) -> str | None:
    try:
        return run_tool(command, timeout_seconds=2) or None
    except (OSError, subprocess.SubprocessError):
        return None
