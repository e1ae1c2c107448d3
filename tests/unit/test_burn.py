"""The burn-in's tests on the CPU, and its verdicts on scripted GPUs."""

import itertools

import msgspec
import pytest
import torch

from rigscope.findings import find, rule_inputs
from rigscope.run.context import RunContext
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.workloads.burn.device import Operations
from rigscope.workloads.burn.findings import RULES
from rigscope.workloads.burn.messages import (
    AllReduce,
    Connect,
    Failed,
    Measured,
    Ready,
    RunTest,
    Start,
)
from rigscope.workloads.burn.rounds import Burn, neighbour_pairs
from rigscope.workloads.burn.settings import BurnSettings
from rigscope.workloads.burn.worker import Worker
from rigscope.workloads.burn.workers import Place
from tests.rig.burn import FlipsOneBit

TESTS = ("matmul", "patterns", "bandwidth", "upload")
H100 = {"matmul": 650e12, "bandwidth": 3.0e12, "upload": 50e9, "patterns": None}


def wrong_values(operations):
    """Three rounds on the CPU, with 9 MiB of memory, which is one chunk and a part of another."""
    worker = Worker(operations)
    assert worker.answer(Start("cpu", 64, 9 << 20)).tested_bytes == 9 << 20
    counts = {
        test: sum(worker.answer(RunTest(test, 0)).wrong_values for _ in range(3)) for test in TESTS
    }
    return {test: count for test, count in counts.items() if count}


def test_healthy_hardware_has_no_wrong_value():
    assert wrong_values(Operations()) == {}


@pytest.mark.parametrize(
    ("operation", "call", "expected"),
    [
        ("multiply", 3, {"matmul": 1}),
        ("multiply", 1, {"matmul": 3}),  # in the first product, from which the other three differ
        ("write", 1, {"patterns": 1}),
        ("write", 12, {"patterns": 1}),  # the last chunk of the last pattern
        ("upload", 2, {"upload": 1}),
    ],
)
def test_one_flipped_bit_is_caught(operation, call, expected):
    assert wrong_values(FlipsOneBit(operation, call)) == expected


def test_an_error_that_every_product_repeats_is_caught():
    class AlwaysWrong(Operations):
        def multiply(self, left, right, product):
            super().multiply(left, right, product)
            product[5, 7] += 1
            product[6, 7] = torch.nan

    assert wrong_values(AlwaysWrong()) == {"matmul": 2}


def test_two_addresses_that_share_their_memory_are_caught():
    class Aliased(Operations):
        def write(self, target, values):
            super().write(target, values)
            target[3] = target[3 + 1024]

    assert wrong_values(Aliased()) == {"patterns": 4}  # two chunks; the pattern and its inverse


def test_a_worker_tells_an_error_from_too_little_memory():
    class Broken(Operations):
        def multiply(self, *_):
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered\nCompile with ...")

    assert Worker(Broken()).answer(Start("cpu", 64, 1 << 20)) == Failed(
        "CUDA error: uncorrectable ECC error encountered"
    )
    assert Worker(Operations()).answer(Start("cpu", 64, 1 << 44)).is_out_of_memory


class ScriptedGpus:
    """Nodes of two H100s. `fault` may replace the reply of a worker, which its index names."""

    def __init__(self, nodes, fault):
        self.places = [Place(f"n{i // 2}", f"cuda:{i % 2}", i // 2) for i in range(2 * nodes)]
        self._fault = fault

    def ask(self, orders, _):
        return {i: self._fault(i, order) or self._healthy(i, order) for i, order in orders.items()}

    def _healthy(self, index, order):
        if isinstance(order, Start):
            return Ready("NVIDIA H100 80GB HBM3", f"GPU-{index}", 80 << 30, 70 << 30, "float16")
        if isinstance(order, RunTest):
            speed = H100[order.test]
            return Measured(speed and speed * (1 - 0.01 * index))
        return Measured(300e9 if group_of(index, order) else None)


def group_of(index, order):
    groups = order.groups if isinstance(order, AllReduce) else []
    return next((set(group) for group in groups if index in group), set())


def burn_in(nodes, fault=lambda *_: None):
    """The findings' messages by code and component, and the results."""
    results, settings = Results(), BurnSettings(duration=1, devices=("cuda:0", "cuda:1"))
    burn = Burn(settings, ScriptedGpus(nodes, fault), RunContext.unrecorded(RunOptions()), results)
    burn.start()
    burn.run_rounds()
    burn.run_uploads()
    burn.run_all_reduces("store", "prefix")
    findings = find(rule_inputs([], {}, params={"burn": msgspec.to_builtins(burn.report)}), RULES)
    return {(f.code, f.evidence["component"]): f.message for f in findings}, results


def test_healthy_gpus_pass_and_the_figures_are_those_of_the_slowest():
    found, results = burn_in(3)

    assert found == {}
    assert results.repeats["matmul_flops_per_second"] == [650e12 * 0.95] * 3
    assert results.repeats["host_to_device_bytes_per_second"] == [50e9 * 0.95]
    assert results.repeats["allreduce_bus_bandwidth_bytes_per_second"] == [300e9]


@pytest.mark.parametrize(("test", "speed"), [("matmul", 500e12), ("upload", 25e9)])
def test_a_gpu_that_is_slower_than_its_peers_is_named(test, speed):
    found, _ = burn_in(2, lambda i, order: i == 3 and order[0] == test and Measured(speed))

    assert list(found) == [("burn_slower_than_peers", "cuda:1 on n1")]
    assert "(GPU-3)" in found["burn_slower_than_peers", "cuda:1 on n1"]


def test_gpus_that_are_all_slow_are_caught_by_their_nominal_peak():
    found, _ = burn_in(1, lambda _, order: order[0] == "matmul" and Measured(98.9e12))

    assert list(found) == [("burn_below_peak", "cuda:0"), ("burn_below_peak", "cuda:1")]
    assert "10% of its nominal 989 TFLOP/s" in found["burn_below_peak", "cuda:0"]


@pytest.mark.parametrize(("nodes", "slow"), [(3, 0), (3, 2), (4, 1), (5, 4)])
def test_the_node_with_a_slow_network_is_named_and_not_its_neighbours(nodes, slow):
    def fault(index, order):
        group = group_of(index, order)
        return 2 * slow in group and len(group) > 2 and Measured(20e9)

    assert list(burn_in(nodes, fault)[0]) == [("burn_slow_node", f"n{slow}")]


def test_the_node_with_slow_links_between_its_gpus_is_named():
    found, _ = burn_in(2, lambda i, order: group_of(i, order) == {2, 3} and Measured(20e9))

    assert "between its own devices" in found["burn_slow_node", "n1"]
    assert len(found) == 1


def test_a_gpu_that_fails_is_left_out_and_the_others_go_on():
    found, results = burn_in(1, lambda i, order: i and order[0] == "patterns" and Failed("it hung"))

    assert list(found) == [("burn_device_failed", "cuda:1")]
    assert len(results.repeats["matmul_flops_per_second"]) == 3


def test_a_failed_all_reduce_is_held_against_no_gpu():
    found, _ = burn_in(2, lambda _, order: isinstance(order, Connect) and Failed("NCCL error"))

    assert list(found) == [("burn_all_reduce_failed", "all-reduce")]


def test_a_gpu_whose_memory_is_in_use_is_not_called_faulty():
    with pytest.raises(RunFailedError, match="Out of memory on cuda:0"):
        burn_in(1, lambda *_: Failed("CUDA out of memory", is_out_of_memory=True))


@pytest.mark.parametrize("count", range(3, 9))
def test_every_node_meets_two_others_and_one_at_a_time(count):
    turns = [list(itertools.chain(*pairs)) for pairs in neighbour_pairs(count)]

    assert all(len(turn) == len(set(turn)) for turn in turns)
    assert sorted(itertools.chain(*turns)) == sorted([*range(count)] * 2)
