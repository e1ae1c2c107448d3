"""The running exporter while its hardware misbehaves."""

import os
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.integration.test_hardware import all_up
from tests.rig import fakesys
from tests.rig.exporter import IMPATIENT, Exporter, a_record
from tests.rig.processes import COMMANDS, eventually, is_gone


@pytest.fixture
def start_exporter(tmp_path, fake_gpus, sysfs):
    """As in conftest.py, but with short waits."""
    with ExitStack() as stack:

        def start(*flags, env=None, **scenario):
            flags, env = (f"--path.sysfs={sysfs}", *flags), fake_gpus | (env or {})
            exporter = Exporter(tmp_path / "node", *flags, env=env, waits=IMPATIENT)
            exporter.gpus(**scenario)
            return stack.enter_context(exporter)

        yield start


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
    eventually(
        lambda: len(size(exporter)) == 2 and size(exporter)[1] >= 3
    )  # the worker has started
    threads = size(exporter)

    exporter.put(a_record("second"))
    # Each step takes an interval, in which a thread or a worker too many would be started.
    for step in range(1, 6):
        fakesys.advance(sysfs, step)
        scrape = exporter.until(
            lambda s, sent=(1000 + step) * 1e9: (
                s.value("hca_transmit_bytes_total", device="mlx5_0") == sent
                and s.find("host_memory_available_bytes")
                and s.find("run_info", run_id="second")
            )
        )

    assert 1 not in scrape.by("gpu", "gpu_up").values()
    assert len(size(exporter)) == len(threads) == 2
    assert sum(size(exporter)) <= sum(threads) + 1  # the second push may add one to a pool

    (worker,) = psutil.Process(exporter.process.pid).children()
    exporter.process.terminate()
    assert exporter.process.wait(30) == 0
    assert is_gone(worker)


def test_a_taken_port_is_one_line_and_status_2(exporter):
    command = [COMMANDS / "rigscope-exporter", f"--web.listen-address={exporter.address}"]

    done = subprocess.run(
        [*command, "--log.level=error"], capture_output=True, text=True, check=False
    )

    assert done.returncode == 2
    assert "Address already in use" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_patterns_apply_before_reading_and_a_hung_port_is_alone(start_exporter, sysfs):
    fakesys.make(sysfs, hcas=5)
    pipes = [sysfs / f"class/infiniband/mlx5_{number}/ports/1/state" for number in (1, 3)]
    for pipe in pipes:  # whoever opens one waits for ever
        pipe.unlink()
        os.mkfifo(pipe)
    fakesys.put(sysfs / "class/infiniband/mlx5_2/device/vpd", "\x90V1SMDL=SW_MNG")
    flags = ("--collector.hca.device-include=mlx5_[0-3]", "--collector.hca.device-exclude=.*_1")
    exporter = start_exporter(*flags)

    exporter.until(lambda s: s.by("device", "hca_up") == {"mlx5_0": 1, "mlx5_3": 0})

    with pytest.raises(OSError, match="No such device"):  # so nobody has it open for reading
        os.open(pipes[0], os.O_WRONLY | os.O_NONBLOCK)
