"""Checks of the kernel log: NVSwitches, network adapters, and the host running out of memory."""

from collections.abc import Iterator

from rigscope_exporter.health.base import EVENT_SECONDS, NODE, Check, Fault, Repaired, Verdict
from rigscope_exporter.health.devices import at_pci_address
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.readings import LogEvent

RECENTLY = f"in the last {EVENT_SECONDS // 60} minutes"

_HARMLESS_SXIDS = {22013}
_ADAPTER_WARNINGS = {
    "adapter_hot": "reported that it or its transceiver is too hot",
    "adapter_cable_error": "reported a fault of its cable or transceiver",
    "adapter_low_power": "gets too little power from its PCIe slot",
}


def require_log(look: Look) -> None:
    """Raises CannotCheckError, with the cause, unless the kernel log has been read."""
    try:
        report = look.report("kernel")
    except CannotCheckError as error:
        raise CannotCheckError(str(error)) from None  # every Linux has a log, so it is not absent
    for device in report.devices:
        if device.error:
            raise CannotCheckError(f"The kernel log could not be read: {device.error}.")


def recent_events(look: Look, *kinds: str) -> list[LogEvent]:
    return [event for event in look.log_events(*kinds) if look.age_seconds(event) <= EVENT_SECONDS]


def fault_at(look: Look, address: str, noun: str, what: str) -> Fault:
    """The component is the PCI address, which stays the same when the device loses its name."""
    name, labels = at_pci_address(look, address)
    known_as = "" if name == address else f" ({name})"
    return Fault(address, f"{noun} at {address}{known_as} {what}.", labels)


def logged_fault(look: Look, event: LogEvent, noun: str, what: str) -> Fault:
    if not event.pci_address:
        return Fault(NODE, f"{noun} {what}.", sequence=event.sequence)
    return fault_at(look, event.pci_address, noun, what)._replace(sequence=event.sequence)


def _nvswitch_fatal(look: Look) -> Iterator[Verdict]:
    require_log(look)
    for event in look.log_events("nvswitch_fatal"):
        yield logged_fault(look, event, "The NVSwitch", f"logged the fatal SXid {event.code}")


def _nvswitch_error(look: Look) -> Iterator[Verdict]:
    require_log(look)
    for event in recent_events(look, "nvswitch_nonfatal"):
        if event.code not in _HARMLESS_SXIDS:
            yield logged_fault(
                look, event, "The NVSwitch", f"logged the non-fatal SXid {event.code}"
            )


def _adapter_failed(look: Look) -> Iterator[Verdict]:
    require_log(look)
    for event in look.log_events("adapter_recovered"):
        yield Repaired(event.pci_address, event.sequence)
    for event in look.log_events("adapter_failed"):
        yield logged_fault(look, event, "The adapter", "failed its driver's health check")


def _adapter_warning(look: Look) -> Iterator[Verdict]:
    require_log(look)
    for event in recent_events(look, *_ADAPTER_WARNINGS):
        yield logged_fault(look, event, "The adapter", _ADAPTER_WARNINGS[event.kind])


def _out_of_memory(look: Look) -> Iterator[Verdict]:
    require_log(look)
    for event in recent_events(look, "out_of_memory"):
        yield logged_fault(look, event, "The host", "ran out of memory, and killed a process")


CHECKS = (
    Check(
        code="nvswitch_fatal",
        severity="critical",
        title="An NVSwitch had a fatal error",
        cause="The kernel log has a fatal SXid.",
        fix="Drain the node and reboot it. If the error returns, have the GPU board repaired.",
        judge=_nvswitch_fatal,
        alert="RigscopeNvswitchFatalError",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="nvswitch_error",
        severity="warning",
        title="An NVSwitch had an error",
        cause=f"The kernel log has a non-fatal SXid {RECENTLY}. The harmless 22013 is left out.",
        fix="Look the SXid up in NVIDIA's Fabric Manager guide. If it keeps returning, reboot.",
        judge=_nvswitch_error,
        alert="RigscopeNvswitchError",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="hca_failed",
        severity="critical",
        title="A network adapter has failed",
        cause="The mlx5 driver logged that an adapter's health is compromised, and no recovery.",
        fix="Drain the node and reboot it. If the fault returns, update the adapter's firmware "
        "or replace the adapter.",
        judge=_adapter_failed,
        alert="RigscopeHcaFailed",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="hca_hardware_warning",
        severity="warning",
        title="A network adapter reports a heat, cable or power problem",
        cause="The mlx5 driver logged a high temperature, a cable error or too little power "
        f"{RECENTLY}.",
        fix="Read the message in `dmesg`. Then check the airflow, the cable and its transceiver, "
        "or the slot's power rating.",
        judge=_adapter_warning,
        alert="RigscopeHcaHardwareWarning",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="host_out_of_memory",
        severity="warning",
        title="The host ran out of memory",
        cause=f"The kernel killed a process {RECENTLY} because the whole host was out of memory. "
        "A job that reached its own limit does not count.",
        fix="Find the process in `dmesg`. Give jobs memory limits that add up to less than the "
        "host's memory.",
        judge=_out_of_memory,
        alert="RigscopeHostOutOfMemory",
        is_event=True,
        probes=("kernel",),
    ),
)
