"""The inventory of a Mac."""

import platform
import subprocess
from collections.abc import Callable

import psutil

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.host_id import host_id
from rigscope_exporter.probes.inventory.model import Cpu, Gpu, Inventory
from rigscope_exporter.probes.sysfs import first_match
from rigscope_exporter.probes.tools import run_tool

_VECTOR_EXTENSIONS = {
    "hw.optional.neon": "asimd",
    "hw.optional.arm.FEAT_I8MM": "i8mm",
    "hw.optional.arm.FEAT_BF16": "bf16",
    "hw.optional.arm.FEAT_SME": "sme",
    "hw.optional.avx2_0": "avx2",
    "hw.optional.avx512f": "avx512f",
}


def _output_of(command: list[str]) -> str | None:
    try:
        return run_tool(command, timeout_seconds=2) or None
    except (OSError, subprocess.SubprocessError):
        return None


def describe_mac(
    settings: ProbeSettings, run: Callable[[list[str]], str | None] = _output_of
) -> Inventory:
    def sysctl(name: str) -> str | None:
        return run(["/usr/sbin/sysctl", "-n", name])

    def count(name: str) -> int | None:
        text = sysctl(name)
        return int(text) if text and text.isdigit() else None

    chip = sysctl("machdep.cpu.brand_string")
    # Under Rosetta the system reports x86_64, with a false model and clock rate.
    apple = 1 in {count("hw.optional.arm64"), count("sysctl.proc_translated")}
    intel = {
        n: None if apple else count(f"machdep.cpu.{n}") for n in ("family", "model", "stepping")
    }
    memory_bytes = count("hw.memsize") or psutil.virtual_memory().total
    registry = run(["/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice"]) or ""
    gpu = Gpu(index=0, vendor="apple", model=chip, memory_bytes=memory_bytes, unified_memory=True)
    virtual = count("kern.hv_vmm_present")
    return Inventory(
        hostname="",
        host_id=host_id(settings, first_match(r'"IOPlatformUUID" = "(.+)"', registry)),
        virtual_machine=None if virtual is None else bool(virtual),
        platform="Darwin",
        os=f"macOS {sysctl('kern.osproductversion') or ''}".strip(),
        kernel=platform.release(),
        architecture="arm64" if apple else "x86_64",
        apple_silicon=apple,
        cpu=Cpu(
            brand=chip,
            family=intel["family"],
            model=intel["model"],
            stepping=intel["stepping"],
            physical_cores=count("hw.physicalcpu"),
            logical_cores=count("hw.logicalcpu"),
            vector_extensions=sorted(
                name for key, name in _VECTOR_EXTENSIONS.items() if count(key)
            ),
            max_clock_hertz=None if apple else count("hw.cpufrequency_max"),
        ),
        memory_bytes=memory_bytes,
        gpus=[gpu] if apple else [],
    )
