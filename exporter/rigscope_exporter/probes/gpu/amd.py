"""AMD GPUs, from the amdgpu driver's files. Every one of them is optional."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rigscope_exporter.probes import pci
from rigscope_exporter.probes.base import Device, ProbeDownError, ProbeSettings
from rigscope_exporter.probes.gpu.amd_errors import read_ras
from rigscope_exporter.probes.gpu.amd_names import model_name
from rigscope_exporter.probes.gpu.amd_processes import AmdProcesses, DrmClients
from rigscope_exporter.probes.gpu.amd_throttling import Throttling
from rigscope_exporter.probes.gpu.base import GpuProbe
from rigscope_exporter.probes.gpu.history import GpuHistory
from rigscope_exporter.probes.gpu.owners import GpuOwners
from rigscope_exporter.probes.gpu.rocm import rocm_numbers
from rigscope_exporter.probes.gpu.topology import topology_samples
from rigscope_exporter.probes.readings import GpuProcess, Sample, known
from rigscope_exporter.probes.sysfs import list_folder, read_count, read_text

_PCI_VENDOR = "0x1002"
_PCI_CLASSES = ("0x03", "0x12")  # display; accelerator
_CLOCKS = {"graphics": "freq1_input", "memory": "freq2_input"}


class AmdProbe(GpuProbe):
    name = "amd"

    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__(settings)
        self._clients = DrmClients(settings)

    def discover(self) -> Sequence[Device]:
        cards = {
            (card / "device").resolve()
            for card in list_folder(self.settings.sys_path("class/drm"))
            if re.fullmatch(r"card\d+", card.name)
            and read_text(card / "device/vendor") == _PCI_VENDOR
        }
        # Numbered by PCI address: card numbers count other vendors too, and change with each boot.
        ordered = sorted(cards, key=lambda folder: folder.name)
        if ordered:
            return [AmdGpu(self.settings, *card, self._clients) for card in enumerate(ordered)]
        if self.pci_scan.finds(_PCI_VENDOR, _PCI_CLASSES):
            detail = "There is an AMD GPU, but amdgpu is not loaded. Run `modprobe amdgpu`."
            raise ProbeDownError("driver_not_loaded", detail)
        raise ProbeDownError("no_device", "This machine has no AMD GPU.")


class AmdGpu(Device):
    def __init__(
        self, settings: ProbeSettings, index: int, folder: Path, clients: DrmClients
    ) -> None:
        super().__init__(f"{index} {folder}", {"gpu": str(index), "uuid": f"pci-{folder.name}"})
        self._settings, self._folder = settings, folder
        self._history = GpuHistory(settings.silent_seconds)
        self._hwmon = folder / "hwmon"
        self._temperatures: dict[str, str] = {}  # label: file
        self._model = self._serial = ""
        self._throttling = Throttling(folder)
        self._process_reader = AmdProcesses(settings, folder.name, clients)
        self._processes: list[GpuProcess] = []
        self._owners = GpuOwners(settings)

    def processes(self) -> Sequence[GpuProcess]:
        return self._processes

    def read_slow(self) -> Iterator[Sample]:
        folder = self._folder
        self._model = self._model or model_name(folder, self._settings.rootfs)
        if not (self._serial or self._is_asleep()):
            self._serial = read_text(folder / "serial_number") or ""
        info = {
            "vendor": "amd",
            "model": self._model,
            "driver": read_text(self._settings.sys_path("module/amdgpu/version")) or "",
            "pci_address": folder.name if pci.ADDRESS.fullmatch(folder.name) else "",
            "serial": self._serial,
        }
        yield Sample("gpu_info", 1, info)
        yield from topology_samples(self._settings, folder.name)
        self._hwmon = next(iter(list_folder(folder / "hwmon")), self._hwmon)
        if read_text(self._hwmon / "in1_label") == "vddnb":  # only an APU has a northbridge
            yield Sample("gpu_apu_info", 1)
        for number in rocm_numbers(self._settings, folder.name):
            yield Sample("gpu_rocm_info", 1, {"number": str(number)})
        self._temperatures = {
            read_text(self._hwmon / f"temp{n}_label") or f"temp{n}": f"temp{n}_input"
            for n in (1, 2, 3)
        }
        if self._is_asleep():
            return
        if unique_id := read_text(folder / "unique_id"):
            self.labels = self.labels | {"uuid": f"GPU-{unique_id}"}
        yield from _slot_link_samples(folder)
        yield from read_ras(folder)
        self._throttling.hotspot_limit_celsius = self._sensor("temp2_crit", 1000)
        if self._settings.gpu_processes:
            self._owners.forget()
            self._process_reader.search()
        yield from known(
            [
                ("gpu_power_limit_watts", self._sensor("power1_cap", 1e6) or None),
                ("gpu_pcie_replays_total", read_count(folder / "pcie_replay_count")),
            ]
        )

    def read_fast(self) -> Iterator[Sample]:
        folder = self._folder
        yield Sample("gpu_up", 1)
        yield from known([("gpu_memory_total_bytes", read_count(folder / "mem_info_vram_total"))])
        if self._is_asleep():
            self._processes = []
            return
        samples = list(self._live_samples())
        if not samples and (folder / "gpu_busy_percent").exists():
            raise OSError("none of its sensors can be read")
        yield from samples
        yield from known([("gpu_memory_used_bytes", read_count(folder / "mem_info_vram_used"))])
        yield from self._throttling.read()
        if self._settings.gpu_processes:
            self._processes = self._process_reader.read()
            if not self._settings.brief:
                self._processes = self._owners.identify(self._processes)
                yield from self._owners.samples(self._processes)

    def _live_samples(self) -> Iterator[Sample]:
        """The values that need a reply from the GPU itself."""
        yield from self._history.utilization(_scaled(self._folder / "gpu_busy_percent", 100))
        watts = self._sensor("power1_average", 1e6)
        watts = self._sensor("power1_input", 1e6) if watts is None else watts
        yield from self._history.power(watts, self._sensor("energy1_input", 1e6))
        yield from known(
            [
                ("gpu_memory_activity_ratio", _scaled(self._folder / "mem_busy_percent", 100)),
                ("gpu_temperature_celsius", self._temperature("edge", "junction", "temp1")),
                ("gpu_memory_temperature_celsius", self._temperature("mem")),
                ("gpu_fan_speed_ratio", self._sensor("pwm1", 255)),
            ]
        )
        for clock, name in _CLOCKS.items():
            yield from known([("gpu_clock_hertz", self._sensor(name, 1))], clock=clock)

    def _is_asleep(self) -> bool:
        """A laptop's second GPU powers down. Reading its sensors would wake it, or fail."""
        return read_text(self._folder / "power/runtime_status") == "suspended"

    def _temperature(self, *labels: str) -> float | None:
        files = (self._temperatures[label] for label in labels if label in self._temperatures)
        # A sensor that the card lacks reads 0.
        return next((t for name in files if (t := self._sensor(name, 1000))), None)

    def _sensor(self, name: str, per_unit: float) -> float | None:
        return _scaled(self._hwmon / name, per_unit)


def _slot_link_samples(gpu: Path) -> Iterator[Sample]:
    """Newer cards have a PCIe switch inside, behind which the link always looks perfect."""
    card = gpu
    while read_text(card.parent / "vendor") == _PCI_VENDOR:
        card = card.parent
    slot = {sample.metric: sample.value for sample in pci.link_samples("gpu", card.parent)}
    for sample in pci.link_samples("gpu", card):
        # As in NVML, the maximum is the lower of the card's and the slot's.
        most = slot.get(sample.metric, math.inf) if "_max_" in sample.metric else math.inf
        yield Sample(sample.metric, min(sample.value, most))


def _scaled(path: Path, per_unit: float) -> float | None:
    count = read_count(path)
    return None if count is None else count / per_unit
