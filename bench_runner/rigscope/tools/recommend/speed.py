"""Predicts how fast a device reads a model, from its bandwidth and from measured runs.

Each token reads the active weights and the KV cache once, so speed = effective bandwidth / bytes.
The fit is in logarithms: log(effective) = the device's level + slope x log(bytes).
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rigscope.tools.recommend.machines import Device, Machine

LEAST_HOSTS = 4

_USUAL_BYTES = 4e9
_RIDGE = 2.0  # keeps the slope near zero until models of very different sizes have been seen
_ASSUMED_EFFICIENCY = 0.55
_ASSUMED_FACTORS = {"own": 1.6, "other": 2.0}  # of the range, until errors can be measured
_LEAST_FACTOR, _LEAST_ERRORS = 1.1, 5
_MOST_LEFT_OUT = _MOST_ALIKE = 200
_SAME_SIZE = 0.01  # in log(bytes)


class Observation(NamedTuple):
    """The speed of a model that ran entirely on one device of one machine."""

    host: str
    device: Device
    read_bytes: float
    tokens_per_second: float


class Estimate(NamedTuple):
    bytes_per_second: float
    factor: float  # the range is this many times slower or faster
    basis: str


class Accuracy(NamedTuple):
    hosts: int
    predictions: int
    median_error: float
    p90_error: float


class _Group(NamedTuple):
    """The observations on one device, as log(bytes) and log(effective bandwidth)."""

    points: Sequence[tuple[float, float]]
    x: float
    y: float
    xx: float
    xy: float


def _group(points: Sequence[tuple[float, float]]) -> _Group:
    x, y = map(statistics.fmean, zip(*points, strict=True))
    return _Group(
        points,
        x,
        y,
        sum((a - x) ** 2 for a, _ in points),
        sum((a - x) * (b - y) for a, b in points),
    )


class _Fit:
    def __init__(
        self, groups: Mapping[tuple[str, Device], _Group], machines: Mapping[str, Machine]
    ) -> None:
        spread = sum(group.xx for group in groups.values()) + _RIDGE
        self.slope = min(max(sum(group.xy for group in groups.values()) / spread, -0.3), 1.0)
        self._levels = {key: group.y - self.slope * group.x for key, group in groups.items()}
        self._alike: dict[tuple[Device, str], list[float]] = defaultdict(list)
        self._points: dict[str, list[Sequence[tuple[float, float]]]] = defaultdict(list)  # by GPU
        self._efficiencies: dict[Device, list[float]] = defaultdict(list)
        for (host, device), level in self._levels.items():
            if kind := machines[host].kinds.get(device):
                self._alike[device, kind].append(level)
                if device == "gpu":
                    self._points[kind].append(groups[host, device].points)
            if bandwidth := machines[host].bandwidths.get(device):
                self._efficiencies[device].append(level - math.log(bandwidth.bytes_per_second))

    def effective(self, machine: Machine, device: Device, x: float) -> tuple[float, str] | None:
        """The logarithm of the effective bandwidth, and what it is based on."""
        bandwidth = machine.bandwidths.get(device)
        alike = self._alike.get((device, machine.kinds.get(device, "")))
        if (level := self._levels.get((machine.id, device))) is not None:
            return level + self.slope * x, "runs of other models on that device"
        # GPUs of one model have the same bandwidth, but a CPU's depends on its memory modules.
        if alike and device == "gpu":
            hosts = self._points[machine.kinds[device]][-_MOST_ALIKE:]
            if same := [y for own in hosts for seen, y in own if abs(seen - x) < _SAME_SIZE]:
                return statistics.median(same), "runs of that model size on that model of GPU"
        if alike and (device == "gpu" or not bandwidth):
            return statistics.median(alike) + self.slope * x, "machines like it"
        if not bandwidth:
            return None
        ceiling = math.log(bandwidth.bytes_per_second)
        if efficiencies := self._efficiencies.get(device):
            return ceiling + min(
                statistics.median(efficiencies) + self.slope * x, 0
            ), "bandwidth, fitted"
        return ceiling + math.log(_ASSUMED_EFFICIENCY), "bandwidth alone"


class Speeds:
    def __init__(
        self, observations: Iterable[Observation], machines: Mapping[str, Machine]
    ) -> None:
        points = defaultdict(list)
        for seen in observations:
            effective = math.log(seen.tokens_per_second) + math.log(seen.read_bytes)
            points[seen.host, seen.device].append(
                (math.log(seen.read_bytes / _USUAL_BYTES), effective)
            )
        self._groups = {key: _group(own) for key, own in points.items()}
        self._machines, self._fit = machines, _Fit(self._groups, machines)
        self.hosts = sorted({host for host, _ in self._groups})
        by_host = self._errors_without_each_host()
        errors = [error for own in by_host for error in own] if len(by_host) >= LEAST_HOSTS else []
        self.accuracy = None
        if errors:
            median, high = np.percentile(np.abs(np.expm1(errors)), (50, 90)).tolist()
            self.accuracy = Accuracy(len(by_host), len(errors), median, high)
        self._factors = {
            name: max(math.exp(np.percentile(np.abs(own), 90)), _LEAST_FACTOR)
            if len(own) >= _LEAST_ERRORS
            else _ASSUMED_FACTORS[name]
            for name, own in (("own", self._errors_without_each_model()), ("other", errors))
        }

    def estimate(self, machine: Machine, device: Device, read_bytes: float) -> Estimate | None:
        if (
            found := self._fit.effective(machine, device, math.log(read_bytes / _USUAL_BYTES))
        ) is None:
            return None
        level, basis = found
        factor = self._factors["own" if (machine.id, device) in self._groups else "other"]
        return Estimate(
            math.exp(level),
            _ASSUMED_FACTORS["other"] if basis == "bandwidth alone" else factor,
            basis,
        )

    def _errors_without_each_host(self) -> list[list[float]]:
        found = []
        for host in self.hosts[:: math.ceil(len(self.hosts) / _MOST_LEFT_OUT) or 1]:
            fit = _Fit(
                {key: g for key, g in self._groups.items() if key[0] != host}, self._machines
            )
            devices: tuple[Device, ...] = ("cpu", "gpu")
            seen = (
                (d, x, y)
                for d in devices
                if (g := self._groups.get((host, d)))
                for x, y in g.points
            )
            guesses = ((fit.effective(self._machines[host], device, x), y) for device, x, y in seen)
            if errors := [guess[0] - y for guess, y in guesses if guess]:
                found.append(errors)
        return found

    def _errors_without_each_model(self) -> list[float]:
        return [
            (group.y - y + self._fit.slope * (x - group.x)) * count / (count - 1)
            for group in self._groups.values()
            if (count := len(group.points)) > 1
            for x, y in group.points
        ]
