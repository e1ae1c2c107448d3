"""Rules about a training run."""

import statistics
from collections.abc import Iterator, Sequence

from rigscope.findings.base import Observation, Rule, RuleInput
from rigscope_exporter.records.units import format_quantity

_SLOW_FACTOR, _SLOW_SHARE = 1.25, 0.1
_DRIFT, _LEAST_EPOCHS = 0.1, 4


def _own_seconds(run: RuleInput) -> list[float]:
    return [r["own_step_seconds"] for r in run.params.get("ranks", ()) if "own_step_seconds" in r]


def slow_ranks(times: Sequence[float], step_seconds: float) -> list[int]:
    """`times` are those of each rank's own work in a step."""
    usual = statistics.median_low(times or [0])
    least = max(_SLOW_FACTOR * usual, usual + _SLOW_SHARE * step_seconds)
    return [rank for rank, own in enumerate(times) if own >= least]


def _slow_rank(run: RuleInput) -> Iterator[Observation]:
    times = _own_seconds(run)
    for rank in slow_ranks(times, run.value("step_seconds")):
        own, usual = times[rank], statistics.median_low(times)
        host = run.params["ranks"][rank]["hostname"]
        took, others = (format_quantity(seconds, "seconds") for seconds in (own, usual))
        message = (
            f"Rank {rank} on {host} took {took} for a step's data and forward pass, and the "
            f"other ranks took {others}. They all wait for rank {rank}, so check its device, "
            "cooling and CPUs."
        )
        yield message, {"rank": rank, "node": host, "seconds": own, "peers_seconds": usual}


def _epochs(run: RuleInput) -> list[float]:
    times = run.params.get("epoch_times", [])
    return times if len(times) >= _LEAST_EPOCHS else []


def _slowing(run: RuleInput) -> Iterator[Observation]:
    times = _epochs(run)
    early, late = times[: len(times) // 2], times[(len(times) + 1) // 2 :]
    if times and (rise := min(late) / statistics.median(early) - 1) >= _DRIFT:
        message = (
            f"Each later epoch took at least {rise:.0%} longer than the earlier ones, so the "
            "projection may be too short. Measure more epochs, and check temperatures and memory."
        )
        yield message, {"rise_ratio": rise}


# fmt: off
RULES = (
    Rule("slow_rank", "warning",
         f"One rank's data loading and forward pass took at least {_SLOW_FACTOR:g} times as long "
         f"as the median rank's, and the difference was at least {_SLOW_SHARE:.0%} of a step",
         _slow_rank, _own_seconds, per_node=False),
    Rule("slowing_down", "warning",
         f"Every epoch in the second half of the run took at least {_DRIFT:.0%} longer than the "
         "median epoch of the first half",
         _slowing, _epochs, per_node=False),
)
# fmt: on
