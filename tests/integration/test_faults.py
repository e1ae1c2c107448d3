"""The running exporter while its hardware misbehaves."""

import time

import psutil
import pytest

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Reading, Report, Sample
from rigscope_exporter.sampling.sampler import withdraw_stale
from tests.integration.test_hardware import all_up
from tests.rig import fakesys
from tests.rig.exporter import a_record
from tests.rig.processes import eventually, is_gone


@pytest.mark.parametrize("fault", ["HANG", "LOST"])
@pytest.mark.parametrize("at_start", [True, False])
def test_one_sick_gpu_silences_no_other(start_exporter, fault, at_start):
    exporter = start_exporter(**({fault: 3} if at_start else {}))
    if not at_start:
        exporter.until(all_up)
    exporter.gpus(**{fault: 3}, UTIL="2:99")

    scrape = exporter.until(
        lambda s: (
            s.value("gpu_up", gpu="3") == 0 and s.value("gpu_utilization_ratio", gpu="2") == 0.99
        )
    )

    assert scrape.names_with(gpu="3") == {"rigscope_gpu_up"}
    assert sum(scrape.by("gpu", "gpu_up").values()) == 7
    exporter.gpus()
    assert exporter.until(all_up).value("gpu_info", gpu="3") == 1


def test_a_worker_that_crashes_is_replaced(start_exporter):
    exporter = start_exporter()
    exporter.until(all_up)
    (worker,) = psutil.Process(exporter.process.pid).children()

    exporter.gpus(INIT_ERROR="HANG")
    worker.kill()

    exporter.until(lambda s: s.by("gpu", "gpu_up") == dict.fromkeys("01234567", 0))
    exporter.gpus(UTIL="0:7")
    exporter.until(lambda s: s.value("gpu_utilization_ratio", gpu="0") == 0.07)
    assert len(psutil.Process(exporter.process.pid).children()) == 1


def test_a_hung_worker_does_not_outlive_a_killed_exporter(start_exporter):
    exporter = start_exporter(INIT_ERROR="HANG")
    (worker,) = eventually(psutil.Process(exporter.process.pid).children)

    exporter.process.kill()

    eventually(lambda: is_gone(worker))


def test_silence_withdraws_values_at_five_intervals_and_five_seconds_at_least():
    """The limit itself, on a made-up clock: the tests above must pass on a busy machine too."""
    limit = ProbeSettings(interval_seconds=1).silent_seconds
    values = [Sample("gpu_up", 1), Sample("gpu_power_watts", 300)]
    gpus = [Reading({"gpu": str(n)}, 100 - age, values, values) for n, age in enumerate((4.9, 5.1))]

    fresh, stale = withdraw_stale(Report("ok", "", 100, gpus), 100 - limit, "gpu_up").devices

    assert fresh == gpus[0]
    assert (stale.samples, stale.slow_samples) == ([Sample("gpu_up", 0)], [])
    assert [ProbeSettings(interval_seconds=s).silent_seconds for s in (0.1, 2)] == [5, 10]


def size(exporter):
    root = psutil.Process(exporter.process.pid)
    return [process.num_threads() for process in (root, *root.children(recursive=True))]


@pytest.mark.parametrize(
    "scenario", [{"HANG": "all"}, {"HANG": 3, "HANG_GLOBAL": 1}, {"INIT_ERROR": "HANG"}], ids=str
)
def test_a_hung_driver_stops_nothing_else(start_exporter, sysfs, scenario):
    exporter = start_exporter(**(scenario if "INIT_ERROR" in scenario else {}))
    if "HANG" in scenario:
        exporter.until(all_up)
    exporter.gpus(**scenario)
    exporter.put(a_record("first"))
    exporter.until(lambda s: s.reason("nvidia") == "hung" and not s.find("gpu_power_watts"))
    threads = size(exporter)

    fakesys.advance(sysfs, 1)
    exporter.put(a_record("second"))
    time.sleep(3)  # fifteen intervals, in which a thread or a worker too many would be started

    scrape = exporter.until(
        lambda s: s.value("hca_transmit_bytes_total", device="mlx5_0") == 1001e9
    )
    assert scrape.find("run_info", run_id="second")
    assert scrape.find("host_memory_available_bytes")
    assert 1 not in scrape.by("gpu", "gpu_up").values()
    assert len(size(exporter)) == len(threads) == 2
    assert sum(size(exporter)) <= sum(threads) + 1  # the second push may add one to a pool

    (worker,) = psutil.Process(exporter.process.pid).children()
    exporter.process.terminate()
    assert exporter.process.wait(30) == 0
    assert is_gone(worker)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ("DRIVER_NOT_LOADED", "driver_not_loaded"),
        ("LIB_RM_VERSION_MISMATCH", "version_mismatch"),
        ("NO_PERMISSION", "no_permission"),
        ("999", "error"),
    ],
)
def test_each_driver_fault_has_its_reason_and_heals(start_exporter, error, reason):
    exporter = start_exporter(INIT_ERROR=error)
    assert exporter.until(lambda s: s.reason("nvidia") == reason).find("gpu_up") == []

    exporter.gpus()

    assert exporter.until(all_up).reason("nvidia") == "ok"


def test_a_library_installed_later_is_found(start_exporter, fake_gpus, tmp_path):
    (tmp_path / "lib").mkdir()
    exporter = start_exporter(env={"LD_LIBRARY_PATH": str(tmp_path / "lib")})
    exporter.until(lambda s: s.reason("nvidia") != "starting")

    library = "libnvidia-ml.so.1"
    (tmp_path / "lib" / library).symlink_to(f"{fake_gpus['LD_LIBRARY_PATH']}/{library}")

    exporter.until(lambda s: s.reason("nvidia") == "ok")


def test_series_follow_gpus_and_mig_instances(start_exporter):
    exporter = start_exporter(GPUS=4, MIG=1)
    exporter.until(lambda s: all_up(s, 4) and len(s.find("gpu_mig_memory_used_bytes")) == 3)

    exporter.gpus(GPUS=2)
    scrape = exporter.until(lambda s: all_up(s, 2) and s.value("gpu_mig_enabled", gpu="1") == 0)
    assert {sample.labels.get("gpu") for sample in scrape.samples} == {None, "0", "1"}
    assert "mig_instance" not in scrape.text

    exporter.gpus(GPUS=3, MIG=2)
    exporter.until(lambda s: all_up(s, 3) and len(s.find("gpu_mig_info", gpu="2")) == 3)
