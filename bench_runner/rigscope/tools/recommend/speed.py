"""Predicts the time of a token: what the device's class delivers, corrected by measured runs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rigscope.speed.delivery import ANY_GPU, TokenCost
from rigscope.speed.peaks import matching_devices
from rigscope.tools.recommend.machines import Device, Machine

LEAST_HOSTS = 4
MOST_FIXED_SHARE = 0.6  # of a token's time, where nothing better is known

_OWN_RUNS = "runs of other models on that device"
_DEVICE_CLASS, _BANDWIDTH_ALONE = "published speeds of similar GPUs", "bandwidth alone"
BUILT_IN_BASES = (_DEVICE_CLASS, _BANDWIDTH_ALONE)

_RIDGE = 0.02  # keeps the two costs in their usual ratio until very different sizes were seen
_LEAST_FACTOR, _LEAST_ERRORS = 1.1, 5
# The figures of a GPU class rest on many machines, so one or two others do not replace them.
_LEAST_PEERS = {"gpu": 3, "cpu": 1}
_MOST_LEFT_OUT = _MOST_PEERS = 200
_SAME_SIZE = 0.01  # in log(bytes)


class Observation(NamedTuple):
    """The speed of a model that ran entirely on one device of one machine."""

    host: str
    device: Device
    read_bytes: float
    tokens_per_second: float


class Estimate(NamedTuple):
    """The time of one token, and its range."""

    seconds: float
    least_seconds: float
    most_seconds: float
    basis: str


class Accuracy(NamedTuple):
    hosts: int
    predictions: int
    median_error: float
    p90_error: float


class _Calibrated(NamedTuple):
    """A device that has runs."""

    host: str
    runs: Sequence[Observation]
    usual: TokenCost | None  # of its class, if its bandwidth is known
    cost: TokenCost

    def seconds_on(self, usual: TokenCost, read_bytes: float) -> float:
        """On another device of the class, if it differs from the usual as this device does."""
        scale = usual.seconds_per_byte / (self.usual or usual).seconds_per_byte
        return self.cost.seconds(read_bytes * scale)


def _calibrate(machine: Machine, runs: Sequence[Observation]) -> TokenCost:
    """Least squares on the relative errors, for one factor on each of the two usual costs."""
    sizes = np.array([run.read_bytes for run in runs])
    seconds = np.array([1 / run.tokens_per_second for run in runs])
    usual = machine.usual_cost(runs[0].device)
    if usual is None:
        class_seconds = machine.device_class(runs[0].device).fixed_seconds
        fixed = min(class_seconds, MOST_FIXED_SHARE * seconds.min())
        usual = TokenCost(float(np.median((seconds - fixed) / sizes)), fixed)
    shares = np.stack([sizes * usual.seconds_per_byte / seconds, usual.fixed_seconds / seconds], 1)
    scale = 1 / np.median(shares.sum(1))
    rows = np.vstack([shares * scale, math.sqrt(_RIDGE) * np.array([1, -1])])
    factors = np.linalg.lstsq(rows, [*[1] * len(runs), 0], rcond=None)[0]
    if factors[1] < 0:
        return TokenCost(float(np.median(seconds / sizes)), 0)
    # A larger model that was not slower is noise. Reading must still take time.
    reading, waiting = scale * (factors if factors[0] > 0.1 else np.ones(2))
    return TokenCost(float(reading * usual.seconds_per_byte), float(waiting * usual.fixed_seconds))


def _is_possible(run: Observation, machine: Machine) -> bool:
    """A speed above the nominal bandwidth means that the model's size is wrong."""
    bandwidth = machine.bandwidths.get(run.device)
    if bandwidth is None or bandwidth.is_measured:
        return True
    return run.read_bytes * run.tokens_per_second <= bandwidth.bytes_per_second


class Speeds:
    def __init__(
        self, observations: Iterable[Observation], machines: Mapping[str, Machine]
    ) -> None:
        runs = defaultdict(list)
        for run in observations:
            if _is_possible(run, machines[run.host]):
                runs[run.host, run.device].append(run)
        self._machines = machines
        self._own: dict[tuple[str, Device], _Calibrated] = {}
        self._by_kind: dict[tuple[Device, str], list[_Calibrated]] = defaultdict(list)
        self._by_class: dict[str, list[_Calibrated]] = defaultdict(list)
        for (host, device), own in runs.items():
            machine = machines[host]
            found = _Calibrated(host, own, machine.usual_cost(device), _calibrate(machine, own))
            self._own[host, device] = found
            if kind := machine.kinds.get(device):
                self._by_kind[device, kind].append(found)
            if found.usual:
                self._by_class[machine.device_class(device).name].append(found)
        self.hosts = sorted({host for host, _ in runs})
        left_out = self.hosts[:: math.ceil(len(self.hosts) / _MOST_LEFT_OUT) or 1]
        by_host = list(filter(None, map(self._errors_without_host, left_out)))
        errors = [error for own in by_host for error in own] if len(by_host) >= LEAST_HOSTS else []
        self.accuracy = None
        if errors:
            median, high = np.percentile(np.abs(np.expm1(errors)), (50, 90)).tolist()
            self.accuracy = Accuracy(len(by_host), len(errors), median, high)
        self._other_factor = _range_factor(errors)
        self._own_factors: dict[tuple[str, Device], float | None] = {}

    def estimate(self, machine: Machine, device: Device, read_bytes: float) -> Estimate | None:
        factor = machine.device_class(device).range_factor
        if own := self._own.get((machine.id, device)):
            seconds, basis = own.cost.seconds(read_bytes), _OWN_RUNS
            factor = self._own_factor(machine.id, device) or factor
        elif found := self._from_others(machine, device, read_bytes):
            seconds, basis = found
            if basis not in BUILT_IN_BASES:
                factor = self._other_factor or factor
            elif basis == _BANDWIDTH_ALONE:
                factor = max(factor, ANY_GPU.range_factor)
        else:
            return None
        floor = 0.0
        if bandwidth := machine.bandwidths.get(device):
            # Only a measured bandwidth can be below what a run reached.
            reached = [run.read_bytes * run.tokens_per_second for run in own.runs] if own else []
            floor = read_bytes / max([bandwidth.bytes_per_second, *reached])
        seconds = max(seconds, floor)
        return Estimate(seconds, max(seconds / factor, floor), seconds * factor, basis)

    def _own_factor(self, host: str, device: Device) -> float | None:
        if (host, device) not in self._own_factors:
            errors = _errors_without_each_model(self._machines[host], self._own[host, device].runs)
            self._own_factors[host, device] = _range_factor(errors)
        return self._own_factors[host, device]

    def _from_others(
        self, machine: Machine, device: Device, read_bytes: float
    ) -> tuple[float, str] | None:
        """The time of a token without the machine's own runs, and what it is based on."""

        def others(found: Sequence[_Calibrated]) -> list[_Calibrated]:
            return [peer for peer in found[-_MOST_PEERS:] if peer.host != machine.id]

        usual, kind = machine.usual_cost(device), machine.kinds.get(device, "")
        alike = others(self._by_kind.get((device, kind), ()))
        # GPUs of one model have the same bandwidth, but a CPU's depends on its memory modules.
        if device == "gpu" and (same := _seconds_at_size(alike, read_bytes)):
            return statistics.median(same), "runs of that model size on that model of GPU"
        if alike and (device == "gpu" or not usual):
            return statistics.median(p.cost.seconds(read_bytes) for p in alike), "machines like it"
        if not usual:
            return None
        peers = others(self._by_class.get(machine.device_class(device).name, ()))
        if len(peers) >= _LEAST_PEERS[device]:
            seconds = statistics.median(peer.seconds_on(usual, read_bytes) for peer in peers)
            return seconds, "bandwidth, fitted"
        is_listed = device == "gpu" and matching_devices(kind)
        return usual.seconds(read_bytes), _DEVICE_CLASS if is_listed else _BANDWIDTH_ALONE

    def _errors_without_host(self, host: str) -> list[float]:
        """The logarithms of predicted speed over measured speed."""
        devices: tuple[Device, ...] = ("cpu", "gpu")
        calibrated = filter(None, (self._own.get((host, device)) for device in devices))
        return [
            -math.log(found[0] * run.tokens_per_second)
            for own in calibrated
            for run in own.runs
            if (found := self._from_others(self._machines[host], run.device, run.read_bytes))
        ]


def _seconds_at_size(peers: Sequence[_Calibrated], read_bytes: float) -> list[float]:
    return [
        1 / run.tokens_per_second
        for peer in peers
        for run in peer.runs
        if abs(math.log(run.read_bytes / read_bytes)) < _SAME_SIZE
    ]


def _errors_without_each_model(machine: Machine, runs: Sequence[Observation]) -> list[float]:
    if len(runs) < _LEAST_ERRORS:
        return []
    errors = []
    for index, run in enumerate(runs):
        cost = _calibrate(machine, [*runs[:index], *runs[index + 1 :]])
        errors.append(math.log(cost.seconds(run.read_bytes) * run.tokens_per_second))
    return errors


def _range_factor(errors: Sequence[float]) -> float | None:
    if len(errors) < _LEAST_ERRORS:
        return None
    return max(math.exp(np.percentile(np.abs(errors), 90)), _LEAST_FACTOR)
