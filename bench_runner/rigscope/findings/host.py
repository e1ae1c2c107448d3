"""Rules about the host, and about the results themselves."""

from collections.abc import Iterator

from rigscope.findings.base import LEAST_SECONDS, Observation, Rule, RuleInput
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Stat
from rigscope_exporter.records.units import format_quantity

_OTHERS_SHARE, _FULL_SHARE = 0.2, 0.75
_SWAP_BYTES, _SWAP_BYTES_PER_SECOND = 32 << 20, 1 << 20
_NOISE, _LEAST_REPEATS = 0.1, 3


def _sees_others(run: RuleInput) -> bool:
    """A run that is limited to some CPUs, as under Slurm, does not compete for the rest."""
    node = run.node
    return (
        node.host.other_cpus is not None and node.seconds >= LEAST_SECONDS and not node.is_limited
    )


def _contention(run: RuleInput) -> Iterator[Observation]:
    host = run.node.host
    cpus, others, busy = host.cpus or 0, host.other_cpus or 0, host.busy_cpus or 0
    if _sees_others(run) and others >= _OTHERS_SHARE * cpus and busy >= _FULL_SHARE * cpus:
        message = (
            f"Other work took {others:.1f} of the {cpus:g} CPUs, which were {busy / cpus:.0%} "
            "busy in all. Find it with `top`, and measure again on a quiet machine."
        )
        yield message, {"other_cpus": others, "busy_cpus": busy, "cpus": cpus}


def _swapping(run: RuleInput) -> Iterator[Observation]:
    swapped = run.node.host.swapped_bytes or 0
    if swapped >= max(_SWAP_BYTES, _SWAP_BYTES_PER_SECOND * run.node.seconds):
        message = f"The machine swapped {format_quantity(swapped, 'bytes')} during the run."
        yield f"{message} Close other programs, or use less memory.", {"swapped_bytes": swapped}


def _speeds(run: RuleInput) -> dict[str, Stat]:
    stats = {name: run.metrics[name] for name in run.repeated if name.endswith("_per_second")}
    stats.pop("allreduce_bus_bandwidth_bytes_per_second", None)  # a side figure, of fixed rounds
    return {name: stat for name, stat in stats.items() if (stat.n or 0) >= _LEAST_REPEATS}


def _noisy(run: RuleInput) -> Iterator[Observation]:
    spreads = {name: (s.stdev or 0) / s.value for name, s in _speeds(run).items() if s.value}
    if high := {name: spread for name, spread in spreads.items() if spread > _NOISE}:
        listed = " and ".join(
            f"{describe(name).title} varied by {s:.0%}" for name, s in high.items()
        )
        more = "epochs" if "step_seconds" in run.metrics else "repeats"
        advice = f"Close other programs, or measure more {more}."
        yield f"{listed} between {more} (standard deviation). {advice}", high


# fmt: off
RULES = (
    Rule("cpu_contention", "warning",
         f"Other programs used {_OTHERS_SHARE:.0%} of the CPUs, which were {_FULL_SHARE:.0%} busy",
         _contention, _sees_others),
    Rule("swapping", "warning",
         f"{_SWAP_BYTES >> 20} MiB were swapped, at {_SWAP_BYTES_PER_SECOND >> 20} MiB a second",
         _swapping, lambda run: run.node.host.swapped_bytes is not None),
    Rule("noisy", "warning", f"A speed's standard deviation was over {_NOISE:.0%} of its mean",
         _noisy, _speeds, per_node=False),
)
# fmt: on
