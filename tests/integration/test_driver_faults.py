"""The exporter while the NVIDIA driver fails. test_faults.py has the tests that need a process."""

import pytest

from tests.integration.test_hardware import all_up
from tests.rig import exporter_thread
from tests.rig.exporter import IMPATIENT

start_exporter = exporter_thread.start_exporter


@pytest.mark.parametrize("fault", ["HANG", "LOST"])
@pytest.mark.parametrize("at_start", [True, False])
def test_one_sick_gpu_silences_no_other(start_exporter, fault, at_start):
    exporter = start_exporter(waits=IMPATIENT, **({fault: 3} if at_start else {}))
    if not at_start:
        exporter.until(all_up)
    exporter.gpus(**{fault: 3}, UTIL="2:99")

    only_3_is_down = dict.fromkeys("01234567", 1) | {"3": 0}
    scrape = exporter.until(
        lambda s: (
            s.by("gpu", "gpu_up") == only_3_is_down
            and s.value("gpu_utilization_ratio", gpu="2") == 0.99
        )
    )

    assert scrape.names_with(gpu="3") == {"rigscope_gpu_up", "rigscope_health_problem"}
    exporter.gpus()
    assert exporter.until(all_up).value("gpu_info", gpu="3") == 1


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

    exporter.until(lambda s: all_up(s) and s.reason("nvidia") == "ok")


def test_a_library_installed_later_is_found(start_exporter, fake_gpus, tmp_path):
    (tmp_path / "lib").mkdir()
    exporter = start_exporter(env={"LD_LIBRARY_PATH": str(tmp_path / "lib")})
    exporter.until(lambda s: s.reason("nvidia") not in {"starting", "hung"})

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
