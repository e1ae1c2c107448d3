"""Finds the devices that a check looks at, and names them."""

from rigscope_exporter.health.base import Fault
from rigscope_exporter.health.look import Look
from rigscope_exporter.probes.readings import Labels, Reading, devices_with


def component_of(device: Reading) -> str:
    labels = device.labels
    return f"gpu{labels['gpu']}" if "gpu" in labels else f"{labels['device']}:{labels['port']}"


def fault_of(device: Reading, what: str, fix: str = "", **labels: str) -> Fault:
    """A fault of a GPU or an RDMA port. `what` continues a sentence that starts with its name."""
    component = component_of(device)
    name = f"GPU {device.labels['gpu']}" if "gpu" in device.labels else f"Port {component}"
    return Fault(component, f"{name} {what}", device.labels | labels, fix)


def at_pci_address(look: Look, address: str) -> tuple[str, Labels]:
    """The component and labels of the GPU or adapter at an address such as 0000:18:00.0.

    A GPU that has stopped answering is still found. Any other device is named by its address.
    """
    known: dict[str, tuple[str, Labels]] = look.memory.setdefault("pci_addresses", {})
    for label, metric in (("gpu", "gpu_info"), ("port", "hca_info")):
        for device in reversed(devices_with(look.snapshot, label)):
            if found := look.label(device, metric, "pci_address"):
                known[found] = component_of(device), device.labels
    return known.get(address, (address, {}))
