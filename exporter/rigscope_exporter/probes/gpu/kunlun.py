"""Kunlunxin XPUs, from `xpu-smi -m`."""

import math
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rigscope_exporter.probes import pci
from rigscope_exporter.probes.base import Device, ProbeDownError, ProbeSettings
from rigscope_exporter.probes.gpu.base import GpuProbe
from rigscope_exporter.probes.gpu.history import GpuHistory
from rigscope_exporter.probes.gpu.topology import topology_samples
from rigscope_exporter.probes.readings import Sample, known
from rigscope_exporter.probes.tools import run_tool
from rigscope_exporter.records.units import MEBIBYTE

_PCI_VENDOR = "0x1d22"
_FIELDS = 32


class Row(NamedTuple):
    address: str
    number: str
    serial: str
    model: str
    celsius: float | None
    watts: float | None
    used_mebibytes: float | None
    total_mebibytes: float | None
    busy_percent: float | None


def parse_rows(text: str) -> dict[str, Row]:
    """By PCI address. A line in another format is skipped, as its columns are unknown."""
    rows = {}
    for line in text.splitlines():
        with suppress(ValueError):
            fields = shlex.split(line)
            if len(fields) != _FIELDS or not re.fullmatch(r"[0-9]{1,4}", fields[2]):
                continue
            address = re.sub(r"^0000(?=[0-9a-f]{4}:)", "", fields[0].lower())
            serial, model = ("" if fields[i] == "N/A" else fields[i] for i in (3, 21))
            if pci.ADDRESS.fullmatch(address):
                figures = (_number(fields[column]) for column in (4, 8, 17, 18, 19))
                rows[address] = Row(address, fields[2], serial, model, *figures)
    return rows


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text) if 0 <= float(text) < math.inf else None
    return None


class _Tool:
    """One call of xpu-smi serves all the devices that ask at about the same time."""

    def __init__(self, fresh_seconds: float, timeout_seconds: float) -> None:
        self._fresh_seconds, self._timeout_seconds = fresh_seconds, timeout_seconds
        self._lock = threading.Lock()
        self._fresh_until = 0.0
        self._answer: dict[str, Row] | tuple[ProbeDownError] = {}
        self.driver: str | None = None

    def rows(self) -> dict[str, Row]:
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                try:
                    self._answer = self._ask()
                except ProbeDownError as down:
                    self._answer = (down,)
                self._fresh_until = time.monotonic() + self._fresh_seconds
            answer = self._answer
        if isinstance(answer, tuple):
            raise ProbeDownError(answer[0].reason, str(answer[0]))
        return answer

    def _ask(self) -> dict[str, Row]:
        program = shutil.which("xpu-smi") or shutil.which("xpu_smi")
        if program is None:
            detail = "There is a Kunlunxin card, but no xpu-smi. Put it on the exporter's PATH."
            raise ProbeDownError("driver_missing", detail)
        try:
            rows = parse_rows(run_tool([program, "-m"], self._timeout_seconds))
        except subprocess.TimeoutExpired:
            detail = f"xpu-smi did not answer in {self._timeout_seconds:g} s. Look in `dmesg`."
            raise ProbeDownError("hung", detail) from None
        except (OSError, subprocess.CalledProcessError) as error:
            raise ProbeDownError(
                "error", f"Run `xpu-smi -m` to see why it fails: {error}"
            ) from None
        if not rows:
            raise ProbeDownError("error", "`xpu-smi -m` prints a format that rigscope cannot read.")
        if self.driver is None:
            self.driver = ""
            with suppress(OSError, subprocess.SubprocessError):
                found = re.search(
                    r"Driver Version: *(\d\S*)", run_tool([program], self._timeout_seconds)
                )
                self.driver = found[1] if found else ""
        return rows


class KunlunProbe(GpuProbe):
    name = "kunlun"

    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__(settings)
        self._tool = _Tool(settings.interval_seconds / 2, settings.waits.tool_timeout_seconds)

    def discover(self) -> Sequence[Device]:
        # The card is looked for first, because Intel has an unrelated tool of the same name.
        if not self.pci_scan.finds(_PCI_VENDOR):
            raise ProbeDownError("no_device", "This machine has no Kunlunxin card.")
        return [KunlunXpu(self.settings, self._tool, row) for row in self._tool.rows().values()]


class KunlunXpu(Device):
    def __init__(self, settings: ProbeSettings, tool: _Tool, row: Row) -> None:
        labels = {"gpu": row.number, "uuid": row.serial or f"pci-{row.address}"}
        super().__init__(f"{row.address} {labels}", labels)
        self._settings, self._tool, self._row = settings, tool, row
        self._history = GpuHistory(settings.silent_seconds)

    def read_slow(self) -> Iterator[Sample]:
        row, driver = self._row, self._tool.driver or ""
        info = {"vendor": "kunlunxin", "model": row.model, "driver": driver}
        yield Sample("gpu_info", 1, info | {"pci_address": row.address, "serial": row.serial})
        yield from topology_samples(self._settings, row.address)
        yield from pci.link_samples(
            "gpu", self._settings.sys_path(f"bus/pci/devices/{row.address}")
        )

    def read_fast(self) -> Iterator[Sample]:
        row = self._tool.rows().get(self._row.address)
        if row is None:
            raise LookupError("xpu-smi no longer lists this card")
        yield Sample("gpu_up", 1)
        yield from self._history.utilization(row.busy_percent and row.busy_percent / 100)
        yield from self._history.power(row.watts)
        yield from known(
            [
                ("gpu_temperature_celsius", row.celsius),
                ("gpu_memory_used_bytes", row.used_mebibytes and row.used_mebibytes * MEBIBYTE),
                ("gpu_memory_total_bytes", row.total_mebibytes and row.total_mebibytes * MEBIBYTE),
            ]
        )
