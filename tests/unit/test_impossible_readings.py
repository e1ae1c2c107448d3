"""A reading that cannot be true is dropped, wherever it comes from."""

import itertools
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.run.gates import evidence_of, parse_gate
from rigscope.telemetry.lines import LOCAL, Line, fill, measured_lines
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import GpuSelection
from rigscope_exporter.probes.gpu.history import GpuHistory
from rigscope_exporter.probes.ranges import possible_samples
from rigscope_exporter.probes.readings import Reading, Report, Sample


@pytest.mark.parametrize(
    ("metric", "real", "impossible"),
    [
        ("gpu_utilization_ratio", 1, 7000),
        ("gpu_utilization_ratio", 0, -0.01),
        ("gpu_sm_active_ratio", 0.5, math.nan),
        ("gpu_fan_speed_ratio", 1.1, 2.55),
        ("gpu_power_watts", 1400, 65535),
        ("gpu_power_limit_watts", 700, (2**32 - 1) / 1000),
        ("gpu_temperature_celsius", 110, 255),
        ("gpu_memory_temperature_celsius", -5, 511),
        ("gpu_clock_hertz", 15001e6, 65535e6),
        ("gpu_memory_total_bytes", 288 << 30, 2**64 - 1),
        ("gpu_memory_total_bytes", 512 << 20, 0),
        ("gpu_energy_joules_total", 700 * 86400 * 3650, (2**64 - 1) / 1e6),
        ("gpu_ecc_errors_total", 2**33, 2**64 - 1),
        ("gpu_remapped_rows", 512, 2**32 - 1),
        ("gpu_pcie_width", 16, 255),
        ("gpu_pcie_generation", 6, 0),
        ("host_load1", 4000, math.inf),
    ],
)
def test_real_extremes_stay_and_impossible_ones_go(metric, real, impossible):
    samples = [Sample(metric, real), Sample(metric, impossible)]

    assert possible_samples(samples) == samples[:1]


def test_more_memory_in_use_than_there_is():
    sizes = {"1": (11, 10), "2": (20, 20)}
    samples = [
        Sample(f"gpu_mig_memory_{part}_bytes", size, {"mig_instance": instance})
        for instance, pair in sizes.items()
        for part, size in zip(("used", "total"), pair, strict=True)
    ]

    assert possible_samples(samples) == samples[1:]


@given(st.lists(st.floats(), max_size=9))
def test_totals_and_peaks_survive_anything_that_a_driver_says(values):
    history = GpuHistory(5, itertools.count().__next__)
    for value in values:
        list(history.utilization(value, values))

    got = {sample.metric: sample.value for sample in history.utilization(0.0)}

    assert 0 <= got["gpu_busy_seconds_total"] <= len(values)
    assert got["gpu_utilization_peak_ratio"] == max([0, *(v for v in values if 0 <= v <= 1)])


def stored(path, at_five, at_end=()):
    """An idle GPU for ten seconds, as text that another release may have written."""
    with path.open("w") as file:
        for t in range(11):
            gpu = {"index": 0, "uuid": "GPU-0", "monotonic": t, "gpu_util_pct": 0}
            gpu |= {"memory_used_mib": 5, "memory_total_mib": 80, "energy_j": 50 * t}
            gpu |= {5: at_five, 10: dict(at_end)}.get(t, {})
            line = {"source": LOCAL, "hostname": "h", "wall_time": t, "monotonic": t, "gpus": [gpu]}
            print(json.dumps(line | {"mark": {0: "begin", 10: "end"}.get(t)}), file=file)
    return Recording(path, 1, GpuSelection())


def test_a_stored_spike_does_not_pass_an_idle_gpu(tmp_path):
    recording = stored(tmp_path / "t", {"gpu_util_pct": 700_000, "memory_used_mib": 81})

    assert "was 0%" in parse_gate("gpu_util_mean_min", 80).miss(evidence_of(recording, 10))
    assert (recording.peak_memory_bytes, recording.energy_joules) == (5 << 20, 500)
    assert len(list(measured_lines(tmp_path / "t"))) == 11


def test_an_energy_counter_that_jumps_gives_no_energy(tmp_path):
    assert stored(tmp_path / "t", {}, {"energy_j": 4e9}).energy_joules is None


def test_another_exporters_impossible_reading_is_not_recorded():
    samples = [Sample("gpu_utilization_ratio", 7000), Sample("gpu_power_watts", 300)]
    snapshot = {"nvidia": Report("ok", "", 0, [Reading({"gpu": "0", "uuid": "u"}, 0, samples)])}

    (gpu,) = fill(Line("node", "h", 0, 0), snapshot).gpus

    assert (gpu.gpu_util_pct, gpu.power_w) == (None, 300)
