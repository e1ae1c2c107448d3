"""What a workload needs to name the limit of a run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rigscope.results.views import Inventory
from rigscope.run.hardware import Hardware
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.limit import MAX_ADVICE, Advice, Limit
from rigscope_exporter.records.record import Finding

_WIDEST_RANGE = 2.0  # of gain_high over gain_low
_LEAST_USEFUL_GAIN = 1.1
_THROTTLING_FIXES = {
    "gpu_thermal_throttle": "Improve the GPU's cooling",
    "gpu_power_capped": "Raise the GPU's power limit with `nvidia-smi -pl`",
}


class LimitInput(NamedTuple):
    """A finished run. Metrics and params that are added to `results` are recorded."""

    results: Results
    hardware: Hardware
    findings: Sequence[Finding]
    options: RunOptions
    inventory: Inventory  # of this machine; it is empty if the run measured another one

    def finding(self, *codes: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.code in codes), None)


def advise(change: str, gain_low: float, gain_high: float) -> Advice:
    """A range wider than a factor of two is narrowed around its geometric mean."""
    low, high = sorted((max(gain_low, 1.0), max(gain_high, 1.0)))
    low = round(max(low, math.sqrt(low * high / _WIDEST_RANGE)), 2)
    return Advice(change, low, round(min(high, low * _WIDEST_RANGE), 2))


def best_advice(candidates: Iterable[Advice | None]) -> list[Advice]:
    """The changes with the largest gains. Those that would hardly be noticed are left out."""
    useful = [advice for advice in candidates if advice and advice.gain_high >= _LEAST_USEFUL_GAIN]
    return sorted(useful, key=lambda advice: -advice.gain_low * advice.gain_high)[:MAX_ADVICE]


def add_utilizations(results: Results, ratios: Mapping[str, float], possible_cause: str) -> bool:
    """Records the ratios, unless one is over 1. Then an input is wrong, and all are withheld."""
    impossible = [describe(metric).title for metric, ratio in ratios.items() if ratio > 1]
    if not impossible:
        results.add(ratios)
        return True
    for metric in ratios:
        results.withhold(metric, f"{impossible[0]} came out above 100%. {possible_cause}")
    return False


def throttling_limit(run: LimitInput) -> Limit | None:
    """The limit of a run whose findings say that a GPU was throttled."""
    finding = run.finding(*_THROTTLING_FIXES)
    if finding is None:
        return None
    share, clock, most = map(finding.evidence.get, ("share", "clock_hertz", "max_clock_hertz"))
    message = f"GPU {finding.evidence['gpu']} was throttled for {share:.0%} of the run."
    if not (clock and most):
        return Limit("throttling", message)
    # Arithmetic follows the clock in full. Memory traffic depends on it much less.
    gain = 1 / (1 - share + share * clock / most)
    advice = advise(_THROTTLING_FIXES[finding.code], gain**0.25, gain)
    message += f" Its clock was then {clock / most:.0%} of the maximum."
    return Limit("throttling", message, best_advice([advice]))
