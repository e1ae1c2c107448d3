"""Summaries and rules on made-up and recorded telemetry, where the truth is exact."""

from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.findings import COMMON_RULES, find, health, rule_inputs
from rigscope.telemetry.lines import LOCAL, GpuLine, HostLine, Line, PortLine, ProcessLine, TreeLine
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import GpuSelection
from rigscope.telemetry.tallies import nearest_sample
from rigscope.workloads.ollama import findings as ollama
from rigscope_exporter.records.record import Stat

RULES = (*COMMON_RULES, *ollama.RULES)
RECORDED = Path(__file__).parents[1] / "data/telemetry"
HEALTHY = {
    "vendor": "nvidia",
    "gpu_util_pct": 90,
    "memory_total_mib": 1000,
    "sm_clock_mhz": 1980,
    "max_sm_clock_mhz": 1980,
    "pcie_gen": 5,
    "pcie_max_gen": 5,
    "ecc_uncorrected": 3,
}


def recorded(folder, times=range(21), gpu=lambda _: {}, host=lambda _: {}, port=lambda _: {}):
    """Two GPUs and two ports. The functions say what differs at each time, on the first of each."""
    lines = []
    for t in times:
        mark = {times[0]: "begin", times[-1]: "end"}.get(t)
        gpus = [
            GpuLine(i, f"GPU-{i}", t, **HEALTHY | {"energy_j": 100 * t} | ({} if i else gpu(t)))
            for i in (0, 1)
        ]
        usual = {"up": True, "transmit_bytes": 1e9 * t, "faults": {"symbol_error": 7}}
        ports = {f"p{i}": PortLine(t, **usual | ({} if i else port(t))) for i in (0, 1)}
        cpus = {
            "cpus": 8,
            "cpu_all_seconds": 8 * t,
            "cpu_busy_seconds": 4 * t,
            "swapped_bytes": 1e12,
        }
        tree = TreeLine(cpu_seconds=3.9 * t, observer_cpu_seconds=0, rss_bytes=1)
        lines.append(Line(LOCAL, "h", t, t, mark, gpus, ports, HostLine(**cpus | host(t)), tree))
    (folder / "t.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines) + b'{"source": "lo')
    return Recording(folder / "t.jsonl", 1, GpuSelection())


def codes(recording, metrics=None, **node_fields):
    (node,) = recording.telemetry.nodes
    node = msgspec.structs.replace(node, **{"pids_match": True} | node_fields)
    return [
        finding.code
        for finding in find(rule_inputs([node], metrics or {}, list(metrics or {})), RULES)
    ]


def stranger(owner, **use):
    return {"gpu": lambda _: {"processes": [ProcessLine(1, owner, "x", **use)]}}


CAPPED = {"throttled": ["sw_power_cap"], "sm_clock_mhz": 1400}
CASES = [
    ({}, []),
    (
        {"gpu": lambda t: {"throttled": ["hw_thermal", "hw_slowdown"] * (t > 17)}},
        ["gpu_thermal_throttle"],
    ),
    ({"gpu": lambda t: {"throttled": ["hw_thermal"] * (t in {0, 5})}}, []),
    (
        {"gpu": lambda _: {"throttled": ["sw_power_cap"], "sm_clock_mhz": 1400}},
        ["gpu_power_capped"],
    ),
    ({"gpu": lambda _: {"throttled": ["sw_power_cap"], "sm_clock_mhz": 1950}}, []),
    ({"gpu": lambda _: CAPPED | {"power_limit_w": 700, "max_power_limit_w": 700}}, []),
    (
        {"gpu": lambda _: CAPPED | {"power_limit_w": 400, "max_power_limit_w": 700}},
        ["gpu_power_capped"],
    ),
    ({"gpu": lambda _: {"pcie_gen": 3}}, ["pcie_downgraded"]),
    ({"gpu": lambda t: {"pcie_gen": 1, "gpu_util_pct": 0} if t < 5 else {}}, []),
    ({"gpu": lambda _: {"gpu_util_pct": 50}}, ["gpu_straggler"]),
    ({"gpu": lambda _: {"gpu_util_pct": 75}}, []),
    ({"gpu": lambda t: {"ecc_uncorrected": 3 + (t > 9)}}, ["gpu_error"]),
    ({"gpu": lambda t: {"ecc_uncorrected": 3 * (t < 9)}}, []),
    (stranger("other", memory_mib=500), ["foreign_process"]),
    (stranger("other", memory_mib=20, util_pct=1), []),
    (stranger("unknown", memory_mib=500), []),
    (stranger("container", memory_mib=500), []),
    ({"host": lambda t: {"cpu_busy_seconds": 7.5 * t}}, ["cpu_contention"]),
    ({"host": lambda t: {"cpu_busy_seconds": 5.7 * t}}, []),
    ({"host": lambda t: {"swapped_bytes": 1e12 + 1e7 * t}}, ["swapping"]),
    ({"host": lambda t: {"swapped_bytes": 1e12 + 1e4 * t}}, []),
    ({"port": lambda t: {"faults": {"symbol_error": 7 + (t > 9)}}}, ["hca_errors"]),
    ({"port": lambda t: {"up": t < 9}}, ["hca_errors"]),
    ({"port": lambda _: {"up": False, "transmit_bytes": 0}}, []),
    ({"port": lambda t: {"congestion": {"port_xmit_wait": 1e6 * t}}}, ["hca_congestion"]),
    ({"port": lambda t: {"congestion": {"port_xmit_wait": 1e9 + 50 * t}}}, []),
    ({"port": lambda _: {"transmit_bytes": 5}}, ["hca_imbalance"]),
    ({"port": lambda _: {"transmit_bytes": 5, "rate_bytes_per_second": 1e8}}, []),
]


@pytest.mark.parametrize(("differences", "expected"), CASES)
def test_each_rule_fires_and_stays_quiet(tmp_path, differences, expected):
    assert codes(recorded(tmp_path, **differences)) == expected


@pytest.mark.parametrize(
    ("metrics", "has_gpus", "expected"),
    [
        ({"model_on_gpu_ratio": Stat(0.6)}, False, ["cpu_offload"]),
        ({"model_on_gpu_ratio": Stat(0)}, True, ["cpu_offload"]),
        ({"model_on_gpu_ratio": Stat(0)}, False, []),
        ({"model_on_gpu_ratio": Stat(1)}, True, []),
        ({"output_tokens_per_second": Stat(50, n=5, stdev=8)}, True, ["noisy"]),
        ({"output_tokens_per_second": Stat(50, n=5, stdev=2)}, True, []),
    ],
)
def test_rules_about_results(tmp_path, metrics, has_gpus, expected):
    assert codes(recorded(tmp_path), metrics, **({} if has_gpus else {"gpus": []})) == expected


def test_every_rule_is_seen_firing():
    elsewhere = {"cpu_offload", "noisy", "gpu_starved"}  # above, and in test_watch.py

    assert {code for _, expected in CASES for code in expected} | elsewhere == {
        r.code
        for r in RULES
        if r not in health.RULES  # those are in test_one_verdict.py
    }


def test_nothing_is_blamed_on_others_where_that_cannot_be_known(tmp_path):
    crowded = stranger("other", memory_mib=500) | {"host": lambda t: {"cpu_busy_seconds": 8 * t}}

    assert codes(recorded(tmp_path, **crowded), pids_match=False, is_limited=True) == []


@pytest.mark.parametrize(
    ("name", "expected"), [("ollama-alone", []), ("ollama-beside-a-hog", ["cpu_contention"])]
)
def test_a_real_ollama_run_beside_a_cpu_hog_says_so(name, expected):
    assert codes(Recording(RECORDED / f"{name}.jsonl", 1, GpuSelection())) == expected


def test_means_are_weighted_by_time(tmp_path):
    busy = {0: 77, 1: 100, 2: 100, 10: 0}

    recording = recorded(tmp_path, list(busy), gpu=lambda t: {"gpu_util_pct": busy[t]})

    assert [gpu.utilization_ratio for gpu in recording.gpus] == [0.2, 0.9]
    assert recording.utilization_ratio == pytest.approx(0.55)
    assert recording.energy_joules == 2000


@pytest.mark.parametrize(
    "gpu",
    [lambda t: {"energy_j": 100 * (t % 9)}, lambda t: {"error": "lost"} if t > 9 else {}],
    ids=["reset", "lost"],
)
def test_part_of_the_energy_is_never_given_as_all(tmp_path, gpu):
    assert recorded(tmp_path, gpu=gpu).energy_joules is None


@given(st.lists(st.integers(0, 100), min_size=1), st.sampled_from([0, 5, 25, 50, 90, 99.9, 100]))
def test_percentiles_are_numpys_nearest(values, percentile):
    assert nearest_sample(Counter(values), percentile) == np.percentile(
        values, percentile, method="nearest"
    )
