"""The running exporter while its hardware misbehaves."""

import psutil
import pytest

from tests.rig.processes import eventually, is_gone
from tests.test_hardware import all_up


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

    worker.kill()

    exporter.gpus(UTIL="0:7")
    exporter.until(lambda s: s.value("gpu_utilization_ratio", gpu="0") == 0.07)
    assert len(psutil.Process(exporter.process.pid).children()) == 1


def test_a_hung_worker_does_not_outlive_a_killed_exporter(start_exporter):
    exporter = start_exporter(INIT_ERROR="HANG")
    (worker,) = eventually(psutil.Process(exporter.process.pid).children)

    exporter.process.kill()

    eventually(lambda: is_gone(worker))
