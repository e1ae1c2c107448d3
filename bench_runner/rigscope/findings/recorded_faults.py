"""Faults in a recording that holds no health verdicts, such as one from another sampler.

Such a recording has too few readings for the table of checks, so these rules look only at what
changed while it was made.
"""

from collections.abc import Iterator

from rigscope.findings.base import LEAST_SECONDS, Observation, Rule, RuleInput
from rigscope.findings.fabric import listed
from rigscope.findings.gpus import about
from rigscope.telemetry.summary import GpuSummary, PortSummary

_NARROW_SHARE = 0.5
_RECEIVER_DROPS = {"out_of_buffer", "rx_out_of_buffer", "rnr_nak_retry_err"}


def _gpus(run: RuleInput) -> list[GpuSummary]:
    return [] if run.node.health else run.node.chosen


def _loaded_gpus(run: RuleInput) -> list[GpuSummary]:
    """An idle link slows down to save power, so it shows nothing."""
    return [gpu for gpu in _gpus(run) if gpu.loaded_seconds >= LEAST_SECONDS]


def _ports(run: RuleInput) -> list[PortSummary]:
    return [] if run.node.health else [port for port in run.node.ports if port.seconds]


def _gpu_errors(run: RuleInput) -> Iterator[Observation]:
    for gpu in _gpus(run):
        faults = [f"reported XID {xid}" for xid in gpu.xids]
        if gpu.ecc_uncorrected:
            faults.append(f"had {gpu.ecc_uncorrected:g} uncorrected ECC errors")
        if gpu.error:
            faults.append(f"was down ({gpu.error})")
        if faults:
            message = f"GPU {gpu.index} {' and '.join(faults)}. Do not trust this run. See `dmesg`."
            yield message, about(gpu, xids=gpu.xids, ecc=gpu.ecc_uncorrected, error=gpu.error)


def _narrow_links(run: RuleInput) -> Iterator[Observation]:
    for gpu in _loaded_gpus(run):
        if (share := gpu.narrow_link_seconds / gpu.loaded_seconds) >= _NARROW_SHARE:
            message = (
                f"GPU {gpu.index} ran at PCIe {gpu.narrow_link} for {share:.0%} of its time under "
                "load. `rigscope check` on that node tells whether its slot can do more."
            )
            yield message, about(gpu, share=share, link=gpu.narrow_link)


def _port_errors(run: RuleInput) -> Iterator[Observation]:
    for port in _ports(run):
        faults = [f"counted {listed(port.faults)}"] if port.faults else []
        if port.went_down:
            faults.append("went down")
        if faults:
            advice = "Check its cable, its transceiver and the switch's port."
            if not port.went_down and port.faults.keys() <= _RECEIVER_DROPS:
                advice = "The receiver had no buffer ready: look at the program, not the cable."
            evidence = {"port": port.name, "counters": port.faults, "went_down": port.went_down}
            yield f"Port {port.name} {' and '.join(faults)} during the run. {advice}", evidence


# fmt: off
RULES = (
    Rule("gpu_error", "error",
         "In a recording with no health verdicts: an XID, an uncorrected ECC error or a lost GPU",
         _gpu_errors, _gpus),
    Rule("pcie_downgraded", "warning",
         "In a recording with no health verdicts: a GPU's PCIe link was below its maximum for "
         f"{_NARROW_SHARE:.0%} of the time under load",
         _narrow_links, _loaded_gpus),
    Rule("hca_errors", "warning",
         "In a recording with no health verdicts: an RDMA port went down, or counted errors",
         _port_errors, _ports),
)
# fmt: on
