"""Checks of XIDs, NVIDIA's error codes. They come from NVML and from the kernel log."""

from collections.abc import Iterator
from typing import NamedTuple

from rigscope_exporter.health.base import EVENT_SECONDS, Check, Fault, Unchecked, Verdict
from rigscope_exporter.health.devices import at_pci_address, component_of
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.gpu.xid_actions import xid_action
from rigscope_exporter.probes.readings import Labels, LogEvent, Reading

_SAVE = "Drain the node, and save the output of `nvidia-bug-report.sh` for the vendor."
_CLEAR = "If the problem remains after the repair, run `rigscope check --clear gpu_xid_fatal`."
_RESET = "Stop the exporter, and reset the GPU with `nvidia-smi -r`."
# The fatal actions. If a GPU has several XIDs, the first action here is the one that is reported.
_FIXES = {
    "reboot_host": "Reboot. If this happens again, reseat or replace the GPU.",
    "check_power_cabling": "Power the node off, and check the GPU's power cables.",
    "nvlink_workflow": "Stop the exporter, and reset all GPUs together with `nvidia-smi -r`.",
    "ecc_workflow": _RESET,
    "reset_gpu": _RESET,
}
_RANKS = {action: rank for rank, action in enumerate(_FIXES)}
_FATAL_BY_SUB_CODE = range(144, 151)  # only the log line says whether one of these is fatal


class _Xid(NamedTuple):
    number: int
    action: str
    component: str
    labels: Labels
    age_seconds: float
    sequence: int | None = None
    wall_time: float | None = None

    def fault(self, fix: str = "") -> Fault:
        name = f"GPU {self.labels.get('gpu', self.component)}"
        meaning = ": it has fallen off the bus" if self.number == 79 else ""
        labels = self.labels | {"xid": str(self.number), "action": self.action}
        message = f"{name} reported XID {self.number}{meaning}."
        return Fault(self.component, message, labels, fix, self.sequence, self.wall_time)


def _gpus(look: Look) -> list[Reading]:
    report = look.snapshot.get("nvidia")
    return report.devices if report else []


def _gpu_at(look: Look, address: str) -> tuple[str, Labels]:
    """A GPU that was lost before it was read has no address. NVML lists GPUs in address order."""
    component, labels = at_pci_address(look, address)
    if labels:
        return component, labels
    candidates: list[Reading] = []
    for gpu in _gpus(look):
        known = look.label(gpu, "gpu_info", "pci_address")
        if known > address:
            break
        candidates = [] if known else [*candidates, gpu]
    if len(candidates) == 1 and not candidates[0].unread:
        return component_of(candidates[0]), candidates[0].labels
    return address, {}


def _logged(look: Look, event: LogEvent) -> _Xid:
    number = event.code or 0
    action = xid_action(number)
    if number in _FATAL_BY_SUB_CODE:
        action = "nvlink_workflow" if event.kind == "xid_fatal" else "decode_in_dmesg"
    component, labels = _gpu_at(look, event.pci_address)
    return _Xid(number, action, component, labels, look.age_seconds(event), event.sequence)


def _xids(look: Look) -> list[_Xid]:
    report = look.snapshot.get("nvidia")
    # Until the GPUs are read, a log line could not be given its GPU's name.
    if report and (report.reason == "starting" or any(d.is_pending for d in report.devices)):
        raise CannotCheckError("The GPUs have not been read yet.")
    found = [_logged(look, event) for event in look.log_events("xid", "xid_fatal")]
    if not found:
        look.report("nvidia")
    decoded = {(xid.component, xid.number) for xid in found if xid.number in _FATAL_BY_SUB_CODE}
    for gpu in _gpus(look):
        for sample in gpu.events:
            number, name = int(sample.labels.get("xid", 0)), component_of(gpu)
            if sample.metric == "gpu_xid_last_timestamp_seconds" and (name, number) not in decoded:
                action, age = xid_action(number), look.now.wall_time - sample.value
                found.append(_Xid(number, action, name, gpu.labels, age, None, sample.value))
    return sorted(found, key=lambda xid: _RANKS.get(xid.action, len(_RANKS)))


def _fatal(look: Look) -> Iterator[Verdict]:
    for xid in _xids(look):
        if xid.action in _FIXES:
            yield xid.fault(f"{_SAVE} {_FIXES[xid.action]} {_CLEAR}")
    kernel = look.snapshot.get("kernel")
    if not kernel or kernel.reason != "ok":
        reason = "Without the kernel log, earlier XIDs and XIDs 79, 119 and 120 are not seen."
        yield Unchecked("kernel log", reason)


def _other(look: Look) -> Iterator[Verdict]:
    for xid in _xids(look):
        is_harmless = xid.action == "ignore" or xid.age_seconds > EVENT_SECONDS
        if xid.action not in _FIXES and not is_harmless:
            yield xid.fault()


def _reset_counters(look: Look, labels: Labels) -> dict[str, float]:
    """The driver restarts these at a reset. No reset repairs a GPU's bus or its power cables."""
    if labels.get("action") in {"reboot_host", "check_power_cabling"}:
        return {}
    gpu = next((g for g in _gpus(look) if g.labels["uuid"] == labels.get("uuid")), None)
    if gpu is None:
        return {}
    action = look.value(gpu, "gpu_recovery_action")
    is_summed = look.value(gpu, "gpu_energy_integrated")  # by this process, so it restarts with it
    counters = {
        "joules": None if is_summed else look.value(gpu, "gpu_energy_joules_total"),
        "uncorrected": look.value(gpu, "gpu_ecc_errors_total", type="uncorrected"),
        "needs_recovery": None if action is None else min(action, 1),
    }
    return {name: count for name, count in counters.items() if count is not None}


# fmt: off
CHECKS = (
    Check("gpu_xid_fatal", "critical", "A GPU reported a fatal XID",
          "NVML or the kernel log reported an XID for which NVIDIA's catalogue asks for a reset, a "
          "reboot or a repair.",
          f"{_SAVE} If the `action` label says to reboot or to check the power cables, do that. "
          "Otherwise stop the exporter, and reset the GPU with `nvidia-smi -r`. For "
          "`nvlink_workflow`, reset all GPUs together.",
          _fatal, "RigscopeGpuXidFatal", finding="gpu_error", is_event=True,
          probes=("nvidia", "kernel"), reset_counters=_reset_counters),
    Check("gpu_xid", "warning", "A GPU reported an XID",
          f"In the last {EVENT_SECONDS // 60} minutes, a GPU reported an XID that is not fatal, "
          "and that NVIDIA's catalogue does not say to ignore.",
          "If the action is `restart_application`, suspect the GPU only if different applications "
          "get that XID on the same GPU. For any other action, look up the line from `dmesg` in "
          "NVIDIA's XID catalogue.",
          _other, "RigscopeGpuXid", finding="gpu_error", is_event=True,
          probes=("nvidia", "kernel")),
)
# fmt: on
