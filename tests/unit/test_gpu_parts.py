"""The parts of the GPU probes that need no driver."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.gpu.history import GpuHistory
from rigscope_exporter.probes.gpu.kunlun import parse_rows
from rigscope_exporter.probes.gpu.owners import workload_of
from rigscope_exporter.probes.readings import Reading, Report, Sample
from rigscope_exporter.sampling.sampler import withdraw_stale
from tests.integration.test_nvidia import CONTAINER, POD
from tests.integration.test_other_gpus import XPU_LINE, XPU_LINES


def test_totals_and_peaks_over_a_known_history():
    times = iter([0, 1, 3, 50, 51, 64])
    history = GpuHistory(silent_seconds=15, clock=lambda: next(times))
    readings = [(0.5, ()), (0.5, (1.0, 0.0, 0.5)), (0.25, ()), (0.1, ()), (0.1, ()), (0.0, ())]

    seen = [{s.metric: s.value for s in history.utilization(*reading)} for reading in readings]

    # The 47 silent seconds add nothing.
    assert [s["gpu_busy_seconds_total"] for s in seen] == [0, 0.5, 1.0, 1.0, 1.1, 1.1]
    assert [s["gpu_utilization_peak_ratio"] for s in seen] == [0.5, 1, 1, 1, 1, 0.1]


def test_a_failed_read_of_the_energy_counter_is_not_replaced_by_a_guess():
    history = GpuHistory(silent_seconds=5)
    list(history.power(300, joules=1e9))

    assert "gpu_energy_joules_total" not in {sample.metric for sample in history.power(300)}


@pytest.mark.parametrize(
    ("cgroup", "workload"),
    [
        ("0::/user.slice/user-1000.slice/session-3.scope", ("", "", "")),
        ("0::/system.slice/cron_job_7.service", ("", "", "")),
        ("0::/system.slice/slurmstepd.scope/job_4242/step_0/user/task_0", ("4242", "", "")),
        ("0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0", ("sEKNKTV3WPV500", "", "")),
        ("5:cpu:/\n4:devices:/slurm/uid_1000/job_7/step_batch", ("7", "", "")),
        (f"0::/system.slice/docker-{CONTAINER}.scope", ("", "", "0123456789ab")),
        (f"3:memory:/kubepods/burstable/pod{POD}/{CONTAINER}", ("", POD, "0123456789ab")),
        (
            f"0::/../kubepods-pod{POD.replace('-', '_')}.slice/cri-containerd-{CONTAINER}.scope",
            ("", POD, "0123456789ab"),
        ),
    ],
)
def test_workloads_are_read_from_the_cgroup(cgroup, workload):
    assert workload_of(cgroup) == workload


def test_a_value_that_the_tool_lacks_is_unknown():
    (row,) = parse_rows(
        XPU_LINE.format(bus="03", n=0).replace(" 86 ", " N/A ") + "\r\n\r\n"
    ).values()

    assert (row.watts, row.celsius) == (None, 36)


@given(st.text(max_size=60))
def test_a_damaged_line_costs_only_that_line(noise):
    assert parse_rows(f"{noise}\n{XPU_LINES}") == parse_rows(XPU_LINES)
    assert len(parse_rows(XPU_LINES)) == 2


def test_silence_withdraws_values_at_five_intervals_and_five_seconds_at_least():
    """The limit itself, on a made-up clock: the tests above must pass on a busy machine too."""
    limit = ProbeSettings(interval_seconds=1).silent_seconds
    values = [Sample("gpu_up", 1), Sample("gpu_power_watts", 300)]
    gpus = [Reading({"gpu": str(n)}, 100 - age, values, values) for n, age in enumerate((4.9, 5.1))]

    fresh, stale = withdraw_stale(Report("ok", "", 100, gpus), 100 - limit, "gpu_up").devices

    assert fresh == gpus[0]
    assert (stale.samples, stale.slow_samples) == ([Sample("gpu_up", 0)], [])
    assert [ProbeSettings(interval_seconds=s).silent_seconds for s in (0.1, 2)] == [5, 10]
