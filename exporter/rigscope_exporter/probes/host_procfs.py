"""The host's CPU times, memory, disks and interfaces, from the procfs that the settings name.

psutil reads another procfs only for a whole process, which would hide a run's own processes.
"""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from rigscope_exporter.probes.sysfs import read_text

# The guest modes follow these. They are counted in user time too.
_CPU_MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_SECTOR_BYTES = 512  # in diskstats, whatever the disk's own size is
_MEMORY = re.compile(r"^(MemTotal|MemAvailable|SwapTotal|SwapFree): *(\d+) kB", re.MULTILINE)
_SWAPPED = re.compile(r"^pswp(in|out) (\d+)", re.MULTILINE)

Traffic = tuple[str, int, int]  # a device's name, and its bytes in and out


def cpu_seconds(procfs: str) -> dict[str, float]:
    ticks = _start_of(f"{procfs}/stat").partition("\n")[0].split()[1:]
    return {mode: int(n) / _TICKS_PER_SECOND for mode, n in zip(_CPU_MODES, ticks, strict=False)}


def memory_bytes(procfs: str) -> dict[str, int]:
    """By the names in meminfo."""
    return {name: int(kib) << 10 for name, kib in _MEMORY.findall(_start_of(f"{procfs}/meminfo"))}


def swapped_bytes(procfs: str) -> dict[str, int]:
    """By direction."""
    found = _SWAPPED.findall(Path(procfs, "vmstat").read_text())
    return {direction: int(pages) * mmap.PAGESIZE for direction, pages in found}


def disk_bytes(procfs: str) -> Iterator[Traffic]:
    for fields in map(str.split, _lines(f"{procfs}/diskstats")):
        if fields[9:]:
            yield fields[2], int(fields[5]) * _SECTOR_BYTES, int(fields[9]) * _SECTOR_BYTES


def interface_bytes(procfs: str) -> Iterator[Traffic]:
    # Even in the host's /proc, net/ shows the reader's own namespace. Process 1 is in the host's.
    for line in _lines("/proc/net/dev" if procfs == "/proc" else f"{procfs}/1/net/dev")[2:]:
        name, _, counters = line.rpartition(":")
        fields = counters.split()
        yield name.strip(), int(fields[0]), int(fields[8])


def _lines(path: str) -> list[str]:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - Path.read_text takes twice as long
        return file.readall().decode(errors="replace").splitlines()


def _start_of(path: str) -> str:
    if (text := read_text(path)) is None:
        raise OSError(f"{path} cannot be read")
    return text
