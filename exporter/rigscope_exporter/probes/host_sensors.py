"""Pressure stalls, and the temperature sensors of everything but the GPUs."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Metric, Sample
from rigscope_exporter.probes.sysfs import list_folder, list_names, natural_key, read_text

_MOST_SENSORS = 128

# fmt: off
SENSOR_METRICS = (
    Metric("host_pressure_stalled_seconds_total",
           "Time in which `some` or all (`full`) tasks waited for the CPU, for memory or for I/O.",
           ("resource", "tasks")),
    Metric("host_temperature_celsius",
           f"Temperature of a CPU, drive, adapter or board. At most {_MOST_SENSORS} sensors.",
           ("chip", "device", "sensor"), possible=(-60, 150)),
)
# fmt: on

# GPUs have their own metrics. Reading drivetemp can keep a hard disk from spinning down.
_SKIPPED_CHIPS = {"amdgpu", "nouveau", "drivetemp"}
_STALL = re.compile(r"^(some|full) .*total=([0-9]+)", re.MULTILINE)


def read_pressure(settings: ProbeSettings) -> Iterator[Sample]:
    for resource in ("cpu", "memory", "io"):
        text = read_text(f"{settings.procfs}/pressure/{resource}") or ""
        for tasks, microseconds in _STALL.findall(text):
            if (resource, tasks) != ("cpu", "full"):  # always 0 for a whole host
                labels = {"resource": resource, "tasks": tasks}
                yield Sample("host_pressure_stalled_seconds_total", int(microseconds) / 1e6, labels)


def read_temperatures(settings: ProbeSettings) -> Iterator[Sample]:
    return islice(_temperatures(settings), _MOST_SENSORS)


def _temperatures(settings: ProbeSettings) -> Iterator[Sample]:
    seen = set()
    for folder in list_folder(settings.sys_path("class/hwmon")):
        chip = read_text(folder / "name")
        if chip is None or chip in _SKIPPED_CHIPS:
            continue
        device = _device_name(folder)
        if read_text(folder / "device/power/runtime_status") == "suspended":
            continue  # a read would wake it
        for sensor, celsius in _sensors(folder):
            if (chip, device, sensor) not in seen:
                seen.add((chip, device, sensor))
                labels = {"chip": chip, "device": device, "sensor": sensor}
                yield Sample("host_temperature_celsius", celsius, labels)


def _device_name(folder: Path) -> str:
    """Such as nvme0 or a PCI address. The folder's own number can change with each boot."""
    try:
        return (folder / "device").readlink().name
    except OSError:
        return folder.name


def _sensors(folder: Path) -> Iterator[tuple[str, float]]:
    names = (name for name in list_names(folder) if re.fullmatch(r"temp\d+_input", name))
    for name in sorted(names, key=natural_key):
        sensor = name.removesuffix("_input")
        label = read_text(f"{folder}/{sensor}_label") or sensor
        if label.startswith("Core "):  # each read interrupts that core; the package has the highest
            continue
        text = read_text(f"{folder}/{name}") or ""
        if re.fullmatch(r"-?[1-9][0-9]{0,8}", text):  # a sensor that is not connected reads 0
            yield label, int(text) / 1000
