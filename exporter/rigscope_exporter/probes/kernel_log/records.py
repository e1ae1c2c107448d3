"""Finds faults in the records of /dev/kmsg. Only names and numbers are kept, never the text."""

import re
from typing import NamedTuple

# priority,sequence,microseconds,flags[,more];text. An editor may put a byte-order mark first.
_RECORD = re.compile(r"\ufeff?(\d{1,4}),(\d{1,18}),(\d{1,20})(?:,[^;]*)?;(.*)", re.ASCII)
_FIRST_USER_PRIORITY = 8  # programs can write to the log, but not with a lower priority
OFF_THE_BUS_XID = 79  # the driver does not always log this number with the fault

_SLOT = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}"
_DEVICE = rf"(?P<device>{_SLOT}(?:\.[0-7])?)"
_XID = rf"NVRM: Xid \((?:PCI:)?{_DEVICE}[^)]*\): "
_SXID = rf"(?:nvidia-nvswitch\d+: )?SXid \(PCI:{_DEVICE}\): (?P<code>\d{{1,5}}), "
_MLX5 = rf"mlx5_core {_DEVICE}:? .*"
_AMDGPU = rf"amdgpu {_DEVICE}: .*"
_AER = rf"\S+ {_DEVICE}: (?:AER: +)?PCIe Bus Error: severity=Uncorrect(?:ed|able) "

# The first match counts. Each pattern matches from the start of the text, because other messages
# quote names that users choose.
_PATTERNS = (
    ("xid_fatal", _XID + r"(?P<code>14[4-9]|150), .*\bFatal\b"),  # most of these are "Nonfatal"
    ("xid", _XID + r"(?P<code>\d{1,3}),"),
    ("off_the_bus", rf"NVRM: (?:GPU|GPU at|The NVIDIA GPU) {_DEVICE}.*fallen off the bus"),
    ("nvswitch_fatal", _SXID + "Fatal"),
    ("nvswitch_nonfatal", _SXID + "Non-fatal"),
    ("adapter_hot", _MLX5 + "High [Tt]emperature"),
    ("adapter_cable_error", _MLX5 + r"Port module event\[error\]"),
    ("adapter_low_power", _MLX5 + "Detected insufficient power"),
    ("adapter_failed", _MLX5 + "(?:device's health compromised|health recovery failed)"),
    ("adapter_recovered", _MLX5 + "health recovery succeeded"),
    ("amdgpu_uncorrected", _AMDGPU + r"\b[1-9]\d* (?:new )?uncorrectable hardware (?!.*total)"),
    ("amdgpu_uncorrected", _AMDGPU + r"uncorrectable hardware error ?\("),
    ("amdgpu_reset_failed", _AMDGPU + r"GPU reset\(\d+\) failed"),
    ("amdgpu_reset_succeeded", _AMDGPU + r"GPU reset\(\d+\) succeeded"),
    ("amdgpu_reset", _AMDGPU + "GPU reset begin"),
    # After a soft recovery, only the program that hung was stopped.
    ("amdgpu_timeout", rf"(?:{_AMDGPU}|\[drm:amdgpu_job_timedout.*)ring \S+ timeout(?!.*soft rec)"),
    ("pcie_fatal", _AER + r"\(Fatal\)"),
    ("pcie_nonfatal", _AER + r"\(Non-Fatal\)"),
    ("memory_uncorrected", r"EDAC (?:\w+ )?MC(?P<code>\d{1,3}): [1-9]\d* UE\b"),
    ("memory_uncorrected", r"mce: Uncorrected hardware memory error"),
    ("memory_uncorrected", r"Memory failure: 0x[0-9a-f]+: recovery action for"),
    # Without "Exception", the error was corrected or is left over from before the boot.
    ("machine_check", r"mce: \[Hardware Error\]: CPU \d+: Machine Check Exception"),
    ("out_of_memory", r"Out of memory(?: \(\w+\))?: Kill(?:ed)? process"),
)  # fmt: skip
_EVENTS = tuple((kind, re.compile(pattern, re.ASCII)) for kind, pattern in _PATTERNS)
# Nearly every record fails this one quick test.
_MAY_MATCH = re.compile(r"NVRM|SXid|mlx5|amdgpu|PCIe Bus|EDAC|mce|Memory fail|Out of memory")
_OOM_CONSTRAINT = re.compile(r"oom-kill:constraint=(\w+)")


class Record(NamedTuple):
    from_kernel: bool
    sequence: int
    uptime_seconds: float
    text: str


class Event(NamedTuple):
    kind: str
    pci_address: str  # may be empty
    code: int | None  # an XID, an SXid or a memory controller's number


def parse_record(line: str) -> Record | None:
    if match := _RECORD.match(line):
        from_kernel = int(match[1]) < _FIRST_USER_PRIORITY
        return Record(from_kernel, int(match[2]), int(match[3]) / 1e6, match[4])
    return None


class EventFinder:
    """Takes the records in order, because one record says why the next one kills a process."""

    def __init__(self) -> None:
        self._job_reached_its_limit = False

    def event_of(self, record: Record) -> Event | None:
        if not record.from_kernel:
            return None
        if constraint := _OOM_CONSTRAINT.match(record.text):
            self._job_reached_its_limit = constraint[1] != "CONSTRAINT_NONE"
            return None
        if record.text.startswith("Memory cgroup out of memory"):
            self._job_reached_its_limit = False
        event = _match(record.text) if _MAY_MATCH.search(record.text) else None
        if event and event.kind == "out_of_memory" and self._job_reached_its_limit:
            self._job_reached_its_limit = False
            return None
        return event


def _match(text: str) -> Event | None:
    for kind, pattern in _EVENTS:
        if match := pattern.match(text):
            parts = match.groupdict("")
            device = parts.get("device", "").lower()
            if device and "." not in device:
                device += ".0"  # an XID leaves out the function number
            if kind == "off_the_bus":
                return Event("xid", device, OFF_THE_BUS_XID)
            return Event(kind, device, int(parts["code"]) if parts.get("code") else None)
    return None
