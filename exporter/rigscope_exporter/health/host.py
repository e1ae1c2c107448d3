"""Checks of the host's memory and PCIe links, from the kernel's counters and its log."""

from collections import deque
from collections.abc import Iterator

from rigscope_exporter.health import filesystems
from rigscope_exporter.health.base import EVENT_SECONDS, Check, Fault, Verdict
from rigscope_exporter.health.kernel import (
    RECENTLY,
    fault_at,
    logged_fault,
    recent_events,
    require_log,
)
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.readings import Sample

# How many errors in EVENT_SECONDS are too many.
_MANY_MEMORY_ERRORS = 20
_MANY_PCIE_ERRORS = {"nonfatal": 1, "correctable": 100}

_MEMORY, _PCIE = "host_memory_errors_total", "host_pcie_errors_total"
# The metric that shows that the kernel counts these errors, and what to say if it does not.
_COUNTED = {
    _MEMORY: (_MEMORY, "The kernel counts no memory errors (EDAC) on this machine."),
    _PCIE: ("host_pcie_monitored_devices", "The kernel counts no PCIe errors (AER) here."),
}
_PCI_DEVICE = "The PCIe device"


def _samples(look: Look, metric: str) -> list[Sample]:
    devices = look.snapshot["host"].devices if "host" in look.snapshot else []
    return [sample for device in devices for sample in look.samples(device, metric)]


def _require_counters(look: Look, metric: str) -> None:
    look.report("host")
    evidence, reason = _COUNTED[metric]
    if not _samples(look, evidence):
        raise CannotCheckError(reason, is_absent=True)


def _require_counters_or_log(look: Look, metric: str) -> None:
    try:
        _require_counters(look, metric)
    except CannotCheckError:
        require_log(look)


def _counts(look: Look, metric: str, kind: str) -> dict[str, int]:
    """By memory controller or PCI address."""
    owner = "controller" if metric == _MEMORY else "device"
    samples = _samples(look, metric)
    return {s.labels[owner]: int(s.value) for s in samples if s.labels["type"] == kind and s.value}


def _frequent(look: Look, metric: str, kind: str, many: int) -> Iterator[tuple[str, int]]:
    """The counters that rise too fast, either lately or on average since the boot.

    The average lets a single check, which cannot watch a counter, find a steady stream of errors.
    """
    now, counts = look.now.monotonic, _counts(look, metric, kind)
    if not _samples(look, _COUNTED[metric][0]):
        return  # a missing reading is not a count of zero
    history = look.memory.setdefault(("host", metric, kind), deque([(now, counts)]))
    if history[-1][1] != counts:
        history.append((now, counts))
    while len(history) > 1 and history[1][0] <= now - EVENT_SECONDS:
        history.popleft()
    periods = max(1.0, (look.now.uptime_seconds or float("inf")) / EVENT_SECONDS)
    for owner, count in counts.items():
        if max(count - history[0][1].get(owner, 0), count / periods) >= many:
            yield owner, count


def _memory_uncorrected(look: Look) -> Iterator[Verdict]:
    _require_counters_or_log(look, _MEMORY)
    message = "The host's memory had an uncorrectable error{}."
    # One fault is counted and logged in several ways, so all of them share one component.
    counts = _counts(look, _MEMORY, "uncorrected")
    if counts:
        where = f" on the controller {', '.join(counts)}"
        yield Fault("memory", message.format(where), count=sum(counts.values()))
    for event in look.log_events("memory_uncorrected"):
        where = "" if event.code is None else f" on the controller mc{event.code}"
        yield Fault("memory", message.format(where), sequence=event.sequence)
    for event in look.log_events("machine_check"):
        yield Fault("cpu", "A CPU raised a machine check exception.", sequence=event.sequence)


def _memory_corrected(look: Look) -> Iterator[Verdict]:
    _require_counters(look, _MEMORY)
    for name, count in _frequent(look, _MEMORY, "corrected", _MANY_MEMORY_ERRORS):
        yield Fault(name, f"The memory controller {name} has corrected {count:,} errors.")


def _pcie_fatal(look: Look) -> Iterator[Verdict]:
    _require_counters_or_log(look, _PCIE)
    what = "had a fatal link error"
    for address, count in _counts(look, _PCIE, "fatal").items():
        yield fault_at(look, address, _PCI_DEVICE, what)._replace(count=count)
    for event in look.log_events("pcie_fatal"):
        yield logged_fault(look, event, _PCI_DEVICE, what)


def _pcie_errors(look: Look) -> Iterator[Verdict]:
    _require_counters_or_log(look, _PCIE)
    for kind, many in _MANY_PCIE_ERRORS.items():
        for address, count in _frequent(look, _PCIE, kind, many):
            yield fault_at(look, address, _PCI_DEVICE, f"has {kind} errors ({count:,} so far)")
    for event in recent_events(look, "pcie_nonfatal"):
        yield logged_fault(look, event, _PCI_DEVICE, "had an uncorrectable, non-fatal error")


CHECKS = (
    *filesystems.CHECKS,
    Check(
        code="host_memory_uncorrected",
        severity="critical",
        title="The host's memory or CPU had an uncorrectable error",
        cause="EDAC counted an uncorrectable error, or the kernel logged one or a machine check "
        "exception.",
        fix="Drain the node. Find the memory module or CPU in `dmesg` or in the BMC's event log, "
        "and replace it.",
        judge=_memory_uncorrected,
        alert="RigscopeHostMemoryUncorrected",
        is_event=True,
        probes=("host", "kernel"),
    ),
    Check(
        code="host_memory_corrected",
        severity="warning",
        title="The host's memory has many corrected errors",
        cause=f"A memory controller corrected {_MANY_MEMORY_ERRORS} or more errors {RECENTLY}, "
        "or has averaged that rate since the boot.",
        fix="Find the memory module with `ras-mc-ctl --error-count`, and plan to replace it.",
        judge=_memory_corrected,
        alert="RigscopeHostMemoryErrors",
        probes=("host",),
    ),
    Check(
        code="pcie_fatal",
        severity="critical",
        title="A PCIe link had a fatal error",
        cause="AER counted a fatal error, or the kernel logged one.",
        fix="Drain the node and reboot it. `lspci -tv` shows which card is at or below the "
        "address. If the error returns, have the card and its slot checked.",
        judge=_pcie_fatal,
        alert="RigscopePcieFatalError",
        is_event=True,
        probes=("host", "kernel"),
    ),
    Check(
        code="pcie_errors",
        severity="warning",
        title="A PCIe link has errors",
        cause=f"A link had a non-fatal error or {_MANY_PCIE_ERRORS['correctable']} correctable "
        f"errors {RECENTLY}, or has averaged that rate since the boot.",
        fix="`lspci -tv` shows which card is at or below the address. Have the card, its slot and "
        "its riser or cable checked.",
        judge=_pcie_errors,
        alert="RigscopePcieErrors",
        probes=("host", "kernel"),
    ),
)
