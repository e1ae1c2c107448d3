"""Finds the devices that a check looks at, and names them."""

from collections.abc import Iterable

from rigscope_exporter.health.base import Fault
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.readings import Labels, Reading, devices_with
from rigscope_exporter.probes.registry import GPU_PROBES
from rigscope_exporter.probes.surroundings import is_virtual_machine, read_dmi
from rigscope_exporter.probes.sysfs import first_match, read_text

_PORTABLE_CHASSIS = {"8", "9", "10", "14", "30", "31", "32"}  # SMBIOS chassis types
_LAPTOP_WORDS = ("Laptop", "Max-Q Design", "Mobile")


def listed(look: Look, label: str) -> list[Reading]:
    """The GPUs (`gpu`) or RDMA ports (`port`), working or not. There must be at least one."""
    if devices := devices_with(look.snapshot, label):
        return devices
    probes, kind = (GPU_PROBES, "GPU") if label == "gpu" else (("hca",), "RDMA port")
    for report in filter(None, map(look.snapshot.get, probes)):
        if report.reason not in {"ok", "no_device"}:
            raise CannotCheckError(f"No {kind} could be read. {report.detail}")
    raise CannotCheckError(f"This machine has no {kind}.", is_absent=True)


def reporting(look: Look, metric: str, subject: str) -> list[Reading]:
    """The GPUs or RDMA ports that have a value for the metric. There must be at least one."""
    label, kind = ("gpu", "GPU") if metric.startswith("gpu_") else ("port", "RDMA port")
    working = [device for device in listed(look, label) if not device.error]
    if not working:
        raise CannotCheckError(f"No {kind} could be read.")
    if devices := [device for device in working if look.samples(device, metric)]:
        return devices
    raise CannotCheckError(f"No {kind} on this machine reports {subject}.", is_absent=True)


def model_of(look: Look, device: Reading) -> tuple[str, str]:
    """Devices for which this is equal are peers: their links should be alike."""
    metric = "gpu_info" if "gpu" in device.labels else "hca_info"
    return look.label(device, metric, "model"), look.label(device, metric, "link_layer")


def by_model(look: Look, devices: Iterable[Reading]) -> list[list[Reading]]:
    groups: dict[tuple[str, str], list[Reading]] = {}
    for device in devices:
        groups.setdefault(model_of(look, device), []).append(device)
    return list(groups.values())


def is_in_vm(look: Look, device: Reading) -> bool:
    if "is_vm" not in look.memory:
        flags = first_match(r"^flags\s*:(.*)", read_text(f"{look.settings.procfs}/cpuinfo") or "")
        look.memory["is_vm"] = is_virtual_machine(read_dmi(look.settings), {"flags": flags or ""})
    return bool(look.memory["is_vm"] or look.samples(device, "gpu_virtualization_info"))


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


def is_laptop(look: Look, gpu: Reading) -> bool:
    if "chassis" not in look.memory:
        look.memory["chassis"] = read_text(look.settings.sys_path("class/dmi/id/chassis_type"))
    model = look.label(gpu, "gpu_info", "model")
    return look.memory["chassis"] in _PORTABLE_CHASSIS or any(w in model for w in _LAPTOP_WORDS)
