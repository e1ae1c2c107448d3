"""Checks of the GPUs' memory."""

from collections.abc import Callable, Iterator

from rigscope_exporter.health.base import Check, Verdict
from rigscope_exporter.health.devices import fault_of, reporting
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.registry import GPU_PROBES

_HELD_SHARE, _IDLE_UTILIZATION = 0.25, 0.02
_PARTS = {"channel": "a memory channel", "tpc": "a compute unit (TPC)", "page": "a memory page"}
_RESET = "Drain the node when you can, stop the exporter, and run `nvidia-smi -r`."
_REPLACE = "Take the GPU out of service, and ask its vendor for a replacement."


def _flag(metric: str, subject: str, what: str) -> Callable[[Look], Iterator[Verdict]]:
    def judge(look: Look) -> Iterator[Verdict]:
        for gpu in reporting(look, metric, subject):
            if look.value(gpu, metric):
                yield fault_of(gpu, what)

    return judge


def _uncorrected(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_ecc_errors_total", "ECC errors"):
        if count := look.value(gpu, "gpu_ecc_errors_total", type="uncorrected"):
            errors = "error" if count == 1 else "errors"
            what = f"has had {count:.0f} uncorrected ECC {errors} since its last reset."
            yield fault_of(gpu, what, type="uncorrected")


def _sram(look: Look) -> Iterator[Verdict]:
    metric = "gpu_sram_threshold_exceeded"
    try:
        yield from _flag(metric, "SRAM errors", "has had too many uncorrected SRAM errors.")(look)
    except CannotCheckError:
        reporting(look, "gpu_remap_failed", "SRAM errors")  # the same generations have both
        raise CannotCheckError("The driver gives no SRAM status. It may need root.") from None


def _repair_pending(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_repair_pending", "pending repairs"):
        for sample in look.samples(gpu, "gpu_repair_pending"):
            if sample.value:
                yield fault_of(gpu, f"needs a reset to replace {_PARTS[sample.labels['part']]}.")


def _held_idle(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_utilization_peak_ratio", "its utilisation"):
        used, total = (look.value(gpu, f"gpu_memory_{part}_bytes") for part in ("used", "total"))
        is_idle = (look.value(gpu, "gpu_utilization_peak_ratio") or 0) < _IDLE_UTILIZATION
        if is_idle and used and total and used / total > _HELD_SHARE:
            yield fault_of(gpu, f"is idle, but {used / total:.0%} of its memory is in use.")


# fmt: off
CHECKS = (
    Check("gpu_ecc_uncorrected", "critical", "A GPU has had uncorrected memory errors",
          "The GPU has counted an uncorrected ECC error since its last reset.",
          "Jobs that ran on this GPU may have wrong results. Drain the node. Then stop the "
          "exporter and reset the GPU, or reboot. That replaces the faulty memory and clears the "
          "count.",
          _uncorrected, "RigscopeGpuUncorrectedEcc", finding="gpu_error", probes=GPU_PROBES),
    Check("gpu_remap_failed", "critical", "A GPU could not replace a memory row",
          "The GPU has no spare row left for a faulty one.", _REPLACE,
          _flag("gpu_remap_failed", "row remapping", "could not replace a faulty memory row."),
          "RigscopeGpuRemapFailed", finding="gpu_error", probes=GPU_PROBES),
    Check("gpu_sram_threshold", "critical", "A GPU has had too many SRAM errors",
          "The uncorrected errors in the GPU's SRAM exceed NVIDIA's threshold for a replacement.",
          _REPLACE, _sram, "RigscopeGpuSramThreshold", finding="gpu_error", probes=GPU_PROBES),
    Check("gpu_remap_pending", "warning", "A GPU needs a reset to replace a memory row",
          "The GPU has found a faulty memory row, and replaces it at the next reset.", _RESET,
          _flag("gpu_remap_pending", "row remapping", "needs a reset to replace a memory row."),
          "RigscopeGpuRemapPending", "5m", probes=GPU_PROBES),
    Check("gpu_repair_pending", "warning", "A GPU needs a reset to finish a repair",
          "The GPU replaces a memory channel, a compute unit or a memory page at the next reset.",
          f"{_RESET} If the repair is still pending after that, reboot.",
          _repair_pending, "RigscopeGpuRepairPending", "5m", probes=GPU_PROBES),
    Check("gpu_memory_held_idle", "info", "An idle GPU holds memory",
          f"Over {_HELD_SHARE:.0%} of the GPU's memory is in use, and its utilisation stays below "
          f"{_IDLE_UTILIZATION:.0%}.",
          "The Node dashboard shows who holds the memory. The cause may be a forgotten notebook, "
          "a hung job, or a server with no traffic.",
          _held_idle, "RigscopeGpuMemoryHeldIdle", "1h", probes=GPU_PROBES),
)
# fmt: on
