"""Starts NVML, and says why it cannot be started."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pynvml

from exporter.probes.base import ProbeDownError, ProbeSettings
from exporter.probes.readings import Reason
from exporter.probes.sysfs import pci_devices

_PCI_VENDOR = "0x10de"
_PCI_CLASS_DISPLAY = "0x03"

_FORBIDDEN: tuple[Reason, str] = (
    "no_permission",
    "This user may not open /dev/nvidia*. Add it to their group, or allow them in its cgroup.",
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
        "The NVIDIA library and kernel module differ, as after an upgrade. Reboot.",
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: _FORBIDDEN,
    pynvml.NVML_ERROR_OPERATING_SYSTEM: _FORBIDDEN,
}
_NOT_GIVEN = (
    "The host has an NVIDIA card that this container was not given. Install the NVIDIA Container "
    "Toolkit and run `make up`, or start the container with `--gpus all`."
)

# These mean that the GPU as a whole is gone; any other error concerns one value.
_FATAL = {
    pynvml.NVML_ERROR_UNINITIALIZED,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_RESET_REQUIRED,
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
}


def count_gpus(settings: ProbeSettings) -> int:
    """The number of GPUs, at least one. Starts NVML when it is not running."""
    try:
        try:
            count: int = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise _explain(error, settings) from error
    if count:
        return count
    if _has_card(settings) and _in_container():
        raise ProbeDownError("not_in_container", _NOT_GIVEN)
    raise ProbeDownError("no_device", "The NVIDIA driver sees no GPU.")


def optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """What an NVML call returns, or None when this GPU or driver does not offer it."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _FATAL:
            raise
    except UnicodeDecodeError:  # some drivers return garbage for the name
        pass
    return None


def _explain(error: Any, settings: ProbeSettings) -> ProbeDownError:
    if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
        if not _has_card(settings):
            return ProbeDownError("no_device", "This machine has no NVIDIA GPU.")
        if _in_container():
            return ProbeDownError("not_in_container", _NOT_GIVEN)
    unknown: tuple[Reason, str] = ("error", f"NVML failed: {error}. See what nvidia-smi says.")
    return ProbeDownError(*_INIT_FAILURES.get(error.value, unknown))


def _has_card(settings: ProbeSettings) -> bool:
    return bool(pci_devices(settings.sysfs, _PCI_VENDOR, _PCI_CLASS_DISPLAY))


def _in_container() -> bool:
    # `container` is the variable that Podman, LXC and our own image set.
    variables = ("container", "KUBERNETES_SERVICE_HOST")
    return any(map(os.environ.get, variables)) or Path("/.dockerenv").exists()
