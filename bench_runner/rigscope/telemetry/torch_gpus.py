"""The GPUs that this process uses through PyTorch. It never imports torch, or starts a GPU."""

import sys
from contextlib import suppress
from typing import Any

_BACKENDS = ("cuda", "xpu")


def used_devices() -> list[tuple[str, int]]:
    """The backend and index of each GPU in use."""
    torch, used = sys.modules.get("torch"), []
    for name in _BACKENDS:
        backend = getattr(torch, name, None)
        if backend and backend.is_initialized():
            used += [(name, i) for i in range(backend.device_count()) if _is_used(torch, name, i)]
    with suppress(RuntimeError, AttributeError):
        if torch and torch.backends.mps.is_available() and torch.mps.current_allocated_memory():
            used.append(("mps", 0))
    return used


def wait_for_gpus() -> None:
    """Waits only for GPUs in use. Waiting for another would create a context and use memory."""
    for name, index in used_devices():
        backend = getattr(sys.modules["torch"], name)
        with suppress(RuntimeError):  # the GPU may have failed
            if name == "mps":
                backend.synchronize()
            else:
                backend.synchronize(index)


def gpu_name(index: int) -> str | None:
    """The name of a `cuda` device in telemetry. PyTorch's index may differ from the driver's."""
    torch = sys.modules["torch"]
    with suppress(RuntimeError, AttributeError):  # an older torch does not say
        gpu = torch.cuda.get_device_properties(index)
        if torch.version.cuda:
            return f"GPU-{gpu.uuid}"
        return f"pci-{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}.0"
    return None


def _is_used(torch: Any, name: str, index: int) -> bool:
    if name == "cuda":
        # Private, but it also knows of work whose memory another allocator holds.
        with suppress(RuntimeError, AttributeError):
            return bool(torch._C._cuda_hasPrimaryContext(index))  # noqa: SLF001
    with suppress(RuntimeError):
        return bool(getattr(torch, name).memory_reserved(index))
    return False
