"""Checks that only AMD GPUs need. Their ECC counts and throttling are judged with all GPUs'."""

from collections.abc import Iterator

from rigscope_exporter.health.base import Check, Repaired, Verdict
from rigscope_exporter.health.devices import fault_of
from rigscope_exporter.health.kernel import RECENTLY, logged_fault, recent_events, require_log
from rigscope_exporter.health.look import CannotCheckError, Look

_RESET_WARNINGS = {"amdgpu_timeout": "did not finish its work in time", "amdgpu_reset": "was reset"}
_GPU = "The AMD GPU"


def _require_gpu_and_log(look: Look, *kinds: str) -> None:
    if not look.log_events(*kinds):  # a GPU that has failed may be gone from sysfs
        look.report("amd")
    require_log(look)


def _reset_failed(look: Look) -> Iterator[Verdict]:
    _require_gpu_and_log(look, "amdgpu_reset_failed")
    for event in look.log_events("amdgpu_reset_succeeded"):
        yield Repaired(event.pci_address, event.sequence)
    for event in look.log_events("amdgpu_reset_failed"):
        yield logged_fault(look, event, _GPU, "could not be reset")


def _reset(look: Look) -> Iterator[Verdict]:
    _require_gpu_and_log(look, *_RESET_WARNINGS)
    failed = {event.pci_address for event in recent_events(look, "amdgpu_reset_failed")}
    events = recent_events(look, *_RESET_WARNINGS)
    # Older kernels log a timeout with no address. The reset that follows names the GPU.
    for event in [event for event in events if event.pci_address] or events:
        if event.pci_address not in failed:
            yield logged_fault(look, event, _GPU, _RESET_WARNINGS[event.kind])


def _uncorrected(look: Look) -> Iterator[Verdict]:
    _require_gpu_and_log(look, "amdgpu_uncorrected")
    gpus = look.snapshot["amd"].devices if "amd" in look.snapshot else []
    counted = {  # the ECC check reports these
        look.label(gpu, "gpu_info", "pci_address")
        for gpu in gpus
        if look.value(gpu, "gpu_ecc_errors_total", type="uncorrected")
    }
    for event in look.log_events("amdgpu_uncorrected"):
        if event.pci_address not in counted:
            yield logged_fault(look, event, _GPU, "had an uncorrectable hardware error")


def _bad_pages(look: Look, state: str, what: str) -> Iterator[Verdict]:
    gpus = [gpu for gpu in look.report("amd").devices if look.samples(gpu, "gpu_bad_pages")]
    if not gpus:
        raise CannotCheckError("No AMD GPU here keeps a list of bad pages.", is_absent=True)
    for gpu in gpus:
        if pages := look.value(gpu, "gpu_bad_pages", state=state):
            yield fault_of(gpu, f"has faulty memory that {what} (pages: {pages:.0f}).")


CHECKS = (
    Check(
        code="amd_reset_failed",
        severity="critical",
        title="An AMD GPU could not be reset",
        cause="The amdgpu driver logged a failed reset, and no successful one after it.",
        fix="Drain the node and reboot it. If the GPU is missing, turn the power off and on.",
        judge=_reset_failed,
        alert="RigscopeAmdGpuResetFailed",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="amd_reset",
        severity="warning",
        title="An AMD GPU hung or was reset",
        cause=f"The amdgpu driver logged a ring timeout or a GPU reset {RECENTLY}.",
        fix="Restart the programs that used the GPU. If this happens with different programs, "
        "update the driver and check the GPU's cooling and power.",
        judge=_reset,
        alert="RigscopeAmdGpuReset",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="amd_uncorrectable_error",
        severity="critical",
        title="An AMD GPU had an uncorrectable error",
        cause="The amdgpu driver logged an uncorrectable error that the GPU's ECC count lacks.",
        fix="Drain the node and reboot it. If the error returns, have the GPU replaced.",
        judge=_uncorrected,
        alert="RigscopeAmdGpuUncorrectableError",
        is_event=True,
        probes=("kernel",),
    ),
    Check(
        code="amd_page_retirement_failed",
        severity="critical",
        title="An AMD GPU still uses faulty memory",
        cause="The amdgpu driver could not take a faulty memory page out of use.",
        fix="Drain the node and reboot it. If the page is still listed as failed, replace the GPU.",
        judge=lambda look: _bad_pages(look, "failed", "could not be taken out of use"),
        alert="RigscopeAmdGpuPageRetirementFailed",
        probes=("amd",),
    ),
    Check(
        code="amd_page_retirement_pending",
        severity="warning",
        title="An AMD GPU waits to retire faulty memory",
        cause="A faulty memory page is still in use, and is taken out of use once it is free.",
        fix="Let the jobs on the GPU end. If the page is still pending then, reset the GPU.",
        judge=lambda look: _bad_pages(look, "pending", "is still in use"),
        alert="RigscopeAmdGpuPageRetirementPending",
        probes=("amd",),
    ),
)
