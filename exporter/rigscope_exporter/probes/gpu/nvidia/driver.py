"""Starts NVML, and says why it cannot be started."""

import os
from contextlib import suppress
from typing import Any

import pynvml

from rigscope_exporter.probes.base import ProbeDownError
from rigscope_exporter.probes.pci import PciScan
from rigscope_exporter.probes.readings import Reason
from rigscope_exporter.probes.surroundings import in_container

_PCI_VENDOR = "0x10de"
_PCI_CLASSES = ("0x03",)  # display

_FORBIDDEN: tuple[Reason, str] = (
    "no_permission",
    "The exporter's user may not open /dev/nvidia*. Add the user to the group of those files, "
    "or allow the devices in the exporter's cgroup.",
)
_INIT_FAILURES: dict[int, tuple[Reason, str]] = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "driver_missing",
        "There is an NVIDIA card, but no libnvidia-ml. Install the NVIDIA driver.",
    ),
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: (
        "driver_not_loaded",
        "The NVIDIA kernel module is not loaded. Run `modprobe nvidia`, or reboot.",
    ),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "version_mismatch",
        "The NVIDIA library and kernel module have different versions. Reboot.",
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: _FORBIDDEN,
    pynvml.NVML_ERROR_OPERATING_SYSTEM: _FORBIDDEN,
}
_NOT_GIVEN = (
    "The host has an NVIDIA card that this container cannot use. Install the NVIDIA Container "
    "Toolkit and run `make up`, or start the container with `--gpus all`."
)


def count_gpus(cards: PciScan) -> int:
    """The number of GPUs, at least one. Starts NVML when it is not running."""
    try:
        try:
            count: int = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise _explain(error, cards) from error
    if count:
        return count
    with suppress(pynvml.NVMLError):
        pynvml.nvmlShutdown()  # NVML lists GPUs only at start, so restart it next time
    if cards.finds(_PCI_VENDOR, _PCI_CLASSES) and in_container(os.environ):
        raise ProbeDownError("not_in_container", _NOT_GIVEN)
    raise ProbeDownError("no_device", "The NVIDIA driver sees no GPU.")


def _explain(error: Any, cards: PciScan) -> ProbeDownError:
    if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
        if not cards.finds(_PCI_VENDOR, _PCI_CLASSES):
            return ProbeDownError("no_device", "This machine has no NVIDIA GPU.")
        if in_container(os.environ):
            return ProbeDownError("not_in_container", _NOT_GIVEN)
    unknown: tuple[Reason, str] = ("error", f"NVML failed: {error}. Check nvidia-smi.")
    return ProbeDownError(*_INIT_FAILURES.get(error.value, unknown))
