"""The order of a burn-in's tests, and what their results add up to."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.speed.peaks import nominal_peak
from rigscope.system.errors import RunFailedError
from rigscope.workloads.burn.messages import (
    AllReduce,
    Connect,
    Failed,
    Measured,
    Order,
    Ready,
    Reply,
    RunTest,
    Start,
    Test,
)
from rigscope.workloads.burn.report import BurnReport, DeviceReport, NodeReport
from rigscope.workloads.burn.settings import GPU_MATRIX, BurnSettings
from rigscope.workloads.burn.workers import Workers

METRICS = {
    "matmul": "matmul_flops_per_second",
    "bandwidth": "memory_bandwidth_bytes_per_second",
    "upload": "host_to_device_bytes_per_second",
    "all_reduce": "allreduce_bus_bandwidth_bytes_per_second",
}
TITLES = {
    "matmul": "matrix products",
    "patterns": "memory patterns",
    "bandwidth": "memory bandwidth",
    "upload": "copies from main memory",
    "all_reduce": "all-reduce",
}
_SHARES_OF_ROUND: dict[Test, float] = {"matmul": 0.75, "patterns": 0.2, "bandwidth": 0.05}
_ROUND_SECONDS = 30
_LEAST_ROUNDS = 3  # one for each memory pattern
_MOST_UPLOAD_SECONDS = 1.0
# How much longer than its test a worker may take. A CPU may need minutes for one large product.
_GPU_GRACE_SECONDS, _CPU_GRACE_SECONDS = 300, 900
_LEAST_BYTES_FOR_PEAK = 1 << 30  # a smaller buffer measures the cache, or the cost of a call


class Burn:
    def __init__(
        self, settings: BurnSettings, workers: Workers, context: RunContext, results: Results
    ) -> None:
        self._settings, self._workers = settings, workers
        self._context, self._results = context, results
        self._nodes: dict[str, list[int]] = defaultdict(list)  # each node's workers
        for index, place in enumerate(workers.places):
            self._nodes[place.hostname].append(index)
        self._devices = [DeviceReport(*place) for place in workers.places]
        self.report = BurnReport(self._devices, list(map(NodeReport, self._nodes)))
        self._speeds: dict[tuple[int, str], list[float]] = defaultdict(list)
        is_cpu = settings.devices == ("cpu",)
        self._grace_seconds = _CPU_GRACE_SECONDS if is_cpu else _GPU_GRACE_SECONDS

    def start(self) -> None:
        settings = self._settings
        size = settings.matrix_size or GPU_MATRIX
        memory_bytes = settings.memory_mib and settings.memory_mib << 20
        orders = {i: Start(d.device, size, memory_bytes) for i, d in enumerate(self._devices)}
        for index, reply in self._ask("start", orders).items():
            if isinstance(reply, Ready):
                device = self._devices[index]
                device.model, device.uuid = reply.model, reply.uuid
                device.tested_bytes, device.peaks = reply.tested_bytes, _peaks(reply, size)

    def run_rounds(self) -> None:
        """All the devices work at once, so that the power supply and the cooling are tested too."""
        rounds = max(_LEAST_ROUNDS, math.ceil(self._settings.duration / _ROUND_SECONDS))
        for number in range(rounds):
            for test, share in _SHARES_OF_ROUND.items():
                self._context.progress(number, rounds, TITLES[test])
                order = RunTest(test, share * self._settings.duration / rounds)
                self._add_slowest(test, self._test(order, range(len(self._devices))))

    def run_uploads(self) -> None:
        """A node's devices take turns, because some of them share a PCIe switch."""
        self._context.progress(1, 1, TITLES["upload"])
        order = RunTest("upload", min(_MOST_UPLOAD_SECONDS, self._settings.duration / 100))
        speeds = []
        for turn in range(max(map(len, self._nodes.values()))):
            speeds += self._test(
                order, [own[turn] for own in self._nodes.values() if turn < len(own)]
            )
        self._add_slowest("upload", speeds)

    def run_all_reduces(self, store: str | tuple[str, int], prefix: str) -> None:
        size = len(self._devices)
        if size == 1 or any(device.failure for device in self._devices):
            return
        self._context.progress(1, 1, TITLES["all_reduce"])
        self._ask_together({rank: Connect(store, prefix, rank, size) for rank in range(size)})
        self._add_slowest("all_reduce", list(self._all_reduce([list(range(size))]).values()))
        nodes = list(self._nodes.values())
        if len(nodes) > 1:
            speeds = self._all_reduce([own for own in nodes if len(own) > 1])
            for node, own in zip(self.report.nodes, nodes, strict=True):
                node.inside_bytes_per_second = speeds.get(own[0])
        # A slow node slows down both of its pairs, but each neighbour has one other pair.
        pairs = [
            self._all_reduce([nodes[first] + nodes[second] for first, second in turn])
            for turn in neighbour_pairs(len(nodes))
        ]
        for node, own in zip(self.report.nodes, nodes, strict=True):
            own_speeds = [speeds[own[0]] for speeds in pairs if own[0] in speeds]
            node.network_bytes_per_second = max(own_speeds, default=None)

    def _all_reduce(self, groups: list[list[int]]) -> dict[int, float]:
        orders = dict.fromkeys(range(len(self._devices)), AllReduce(groups))
        return self._speeds_in("all_reduce", self._ask_together(orders))

    def _ask_together(self, orders: Mapping[int, Order]) -> dict[int, Reply]:
        """When one worker fails here, all do, so the failure is not held against any device."""
        if self.report.all_reduce_failure:
            return {}
        replies = self._workers.ask(orders, self._grace_seconds)
        for index, reply in replies.items():
            if isinstance(reply, Failed):
                name = self.report.name_of(self._devices[index])
                self.report.all_reduce_failure = f"{name} reported: {reply.reason}"
                return {}
        return replies

    def _test(self, order: RunTest, indexes: Iterable[int]) -> list[float]:
        replies = self._ask(TITLES[order.test], dict.fromkeys(indexes, order), order.seconds)
        speeds = self._speeds_in(order.test, replies)
        for index, speed in speeds.items():
            self._speeds[index, order.test].append(speed)
            median = statistics.median(self._speeds[index, order.test])
            self._devices[index].speeds[order.test] = median
        return list(speeds.values())

    def _ask(self, title: str, orders: Mapping[int, Order], seconds: float = 0) -> dict[int, Reply]:
        """A device that has failed is left out, and the others go on."""
        working = {i: order for i, order in orders.items() if not self._devices[i].failure}
        replies = self._workers.ask(working, seconds + self._grace_seconds)
        for index, reply in replies.items():
            if isinstance(reply, Failed) and reply.is_out_of_memory:
                raise RunFailedError(
                    f"Out of memory on {self.report.name_of(self._devices[index])}. Stop the other "
                    "programs that use it, or lower --memory-mib or --matrix-size."
                )
            if isinstance(reply, Failed):
                self._devices[index].failure = f"{reply.reason} ({title})"
        return replies

    def _speeds_in(self, test: str, replies: Mapping[int, Reply]) -> dict[int, float]:
        """Also counts the wrong values, and keeps the raw samples."""
        measured = {index: reply for index, reply in replies.items() if isinstance(reply, Measured)}
        for index, reply in measured.items():
            if reply.wrong_values:
                wrong = self._devices[index].wrong_values
                wrong[test] = wrong.get(test, 0) + reply.wrong_values
        places = self._workers.places
        self._context.keep_samples(
            [
                places[i]._asdict() | {"test": test} | reply._asdict()
                for i, reply in measured.items()
            ]
        )
        return {index: reply.per_second for index, reply in measured.items() if reply.per_second}

    def _add_slowest(self, test: str, speeds: list[float]) -> None:
        """The run's figure is that of the slowest device, which sets the pace of a real job."""
        if speeds:
            self._results.add_repeat({METRICS[test]: min(speeds)})


def neighbour_pairs(count: int) -> list[list[tuple[int, int]]]:
    """The pairs of a ring, in turns in which no node has two. Two nodes cannot be told apart."""
    if count < 3:
        return []
    pairs = [(first, (first + 1) % count) for first in range(count)]
    if count % 2:
        return [pairs[:-1:2], pairs[1::2], pairs[-1:]]
    return [pairs[::2], pairs[1::2]]


def _peaks(ready: Ready, matrix_size: int) -> dict[str, float]:
    """Only for tests that are large enough to come near them."""
    if not ready.memory_bytes or not (peak := nominal_peak(ready.model, None, ready.memory_bytes)):
        return {}
    peaks = {}
    if matrix_size >= GPU_MATRIX and (flops := peak.flops(ready.precision)):
        peaks["matmul"] = flops
    if ready.tested_bytes >= _LEAST_BYTES_FOR_PEAK and peak.bytes_per_second:
        peaks["bandwidth"] = peak.bytes_per_second
    return peaks
