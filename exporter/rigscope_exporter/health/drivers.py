"""Checks that the probes and drivers work, and that every GPU is there and answers."""

import os
from collections.abc import Iterator

from rigscope_exporter.health.base import NODE, Check, Fault, Unchecked, Verdict
from rigscope_exporter.health.devices import component_of, fault_of, listed, reporting
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.pci import PciScan
from rigscope_exporter.probes.readings import REASONS, Report, devices_with
from rigscope_exporter.probes.registry import GPU_PROBES

_NO_FAULT = {"ok", "no_device", "disabled", "starting"}
_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")
_UNREAD = {
    "not_allowed": "This user may not open the GPU. It may belong to another job.",
    "not_read_yet": "The GPU has not been read yet.",
}
_RECOVERY_ACTIONS = {
    1: "a reset",
    2: "a reboot",
    3: "a stop of peer-to-peer traffic",
    4: "a drain and a reset",
    5: "a recovery of the IMEX domain",
    6: "a bus reset",
    7: "a reboot",
}


def _stops_jobs(look: Look, name: str, report: Report) -> bool:
    if name != "nvidia":  # the other probes can hang in a tool that jobs do not need
        return False
    if report.reason == "driver_not_loaded":  # nodes without a GPU may have the library too
        cards = look.memory.setdefault("pci_scan", PciScan(look.settings.sysfs))
        return bool(look.settings.expect_gpus or cards.finds("0x10de", ("0x03",)))
    return report.reason in {"version_mismatch", "hung"}


def _probe_fault(name: str, report: Report) -> Fault:
    message = f"The {name} probe does not work ({report.reason})."
    labels = {"probe": name, "reason": report.reason}
    return Fault(name, message, labels, report.detail or REASONS[report.reason])


def _is_denied_to_job(report: Report) -> bool:
    """A scheduler keeps a job from the devices that it did not ask for."""
    return report.reason == "no_permission" and any(map(os.environ.get, _JOB_VARIABLES))


def _probe_down(look: Look) -> Iterator[Verdict]:
    for name, report in look.snapshot.items():
        is_down = report.reason not in _NO_FAULT and not _is_denied_to_job(report)
        if is_down and not _stops_jobs(look, name, report):
            yield _probe_fault(name, report)


def _not_allowed(look: Look) -> Iterator[Verdict]:
    for name, report in look.snapshot.items():
        if _is_denied_to_job(report):
            yield _probe_fault(name, report)._replace(fix="")


def _driver_down(look: Look) -> Iterator[Verdict]:
    report = look.snapshot.get("nvidia")
    if report and _stops_jobs(look, "nvidia", report):
        message = f"The NVIDIA driver does not work ({report.reason}), so no job can use the GPUs."
        yield _probe_fault("nvidia", report)._replace(message=message)
    else:
        look.report("nvidia")


def _gpu_down(look: Look) -> Iterator[Verdict]:
    gpus = listed(look, "gpu")
    if all(gpu.unread for gpu in gpus):
        raise CannotCheckError(_UNREAD[gpus[0].unread or ""])
    for gpu in gpus:
        if gpu.unread:
            yield Unchecked(component_of(gpu), _UNREAD[gpu.unread])
        elif gpu.error:
            yield fault_of(gpu, f"is lost or hung: {gpu.error}.")


def _missing(look: Look) -> Iterator[Verdict]:
    if (expected := look.settings.expect_gpus) is None:
        raise CannotCheckError("The setting expect.gpus is not set.", is_absent=True)
    if (found := len(devices_with(look.snapshot, "gpu"))) >= expected:
        return
    reports = [look.snapshot[name] for name in GPU_PROBES if name in look.snapshot]
    for report in reports:
        if report.reason in {"starting", "no_permission"}:
            raise CannotCheckError(f"The GPUs could not be counted. {report.detail}")
    if all(report.reason == "disabled" for report in reports):
        raise CannotCheckError("The GPU probes are turned off.")
    yield Fault(NODE, f"The node has {found} of the {expected} GPUs that are expected.")


def _needs_recovery(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_recovery_action", "a recovery action"):
        if action := int(look.value(gpu, "gpu_recovery_action") or 0):
            needed = _RECOVERY_ACTIONS.get(action, f"recovery action {action}")
            yield fault_of(gpu, f"needs {needed}, according to its driver.")


# fmt: off
CHECKS = (
    Check("probe_down", "warning", "A probe does not work",
          "A probe cannot read its hardware, so the checks of that hardware cannot run.",
          "The exporter's page and `rigscope check` give the cause and the fix.",
          _probe_down, "RigscopeProbeDown", "2m"),
    Check("probe_not_allowed", "info", "A job may not open the GPUs",
          "rigscope runs inside a Slurm, PBS or LSF job, and may not open the driver's device "
          "files. That is normal if the job was given no GPU.",
          "To check the GPUs, ask the scheduler for them, or run rigscope outside a job.",
          _not_allowed, "RigscopeProbeDown", "2m"),
    Check("gpu_driver_down", "critical", "The NVIDIA driver does not work",
          "The driver hangs, its kernel module is not loaded, or its library and kernel module "
          "have different versions.",
          "Drain the node. Look for the driver's errors in `dmesg`, and reboot.",
          _driver_down, "RigscopeProbeDown", "2m", "gpu_error", probes=("nvidia",)),
    Check("gpu_down", "critical", "A GPU is lost or hung",
          "The driver lists the GPU, but the GPU does not answer.",
          "Drain the node. Look for the driver's errors in `dmesg`, and reboot. If this happens "
          "again, reseat or replace the GPU.",
          _gpu_down, "RigscopeGpuDown", "1m", "gpu_error", probes=GPU_PROBES),
    Check("gpus_missing", "critical", "The node has fewer GPUs than expected",
          "The drivers list fewer GPUs than the setting `expect.gpus`.",
          "Drain the node. If `lspci` does not list the GPU, power-cycle the node. Otherwise check "
          "`dmesg`. If the GPU was removed on purpose, change `expect.gpus`.",
          _missing, "RigscopeGpusMissing", "5m", probes=GPU_PROBES),
    Check("gpu_needs_recovery", "critical", "The driver asks for a GPU reset or a reboot",
          "The NVIDIA driver reports that the GPU cannot work properly until it is recovered.",
          "Drain the node. `nvidia-smi -q` names the action, and `dmesg` shows the cause. Stop the "
          "exporter before a reset.",
          _needs_recovery, "RigscopeGpuNeedsRecovery", "1m", "gpu_error", probes=GPU_PROBES),
)
# fmt: on
