"""`GPUMonitor`, as a test suite uses it."""

import json
import subprocess
import sys
import time

import psutil
import pytest

from rigscope import GPUMonitor
from tests.rig.processes import eventually, is_gone, running

STATISTICS = {"mean", "min", "max", "p5", "p10", "p25", "p50", "p75", "p90", "p95", "count"}


@pytest.fixture(autouse=True)
def _gpus(fake_gpus, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", fake_gpus["LD_LIBRARY_PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize("fate", ["running", "zombie", "gone"])
def test_stop_returns_every_sample(tmp_path, monkeypatch, fate, capsys):
    monitor = GPUMonitor(tmp_path / "out", interval=0.1)
    with running(["sleep", "300"], tmp_path / "log") as target:
        monkeypatch.setenv("FAKENVML_PIDS", f"2:{target.pid},4:{target.pid}")
        monitor.start(target.pid)
        helpers = set(psutil.Process().children(recursive=True)) - {psutil.Process(target.pid)}
        time.sleep(0.5)
        if fate != "running":
            target.kill()
        if fate == "gone":
            target.wait()

        result = monitor.stop(timeout=60)

    assert result == json.loads(monitor.output_path.read_text()) == monitor.stop()
    assert (result["bench_pid"], result["interval_sec"]) == (target.pid, 0.1)
    assert result["raw"]["overall"] == [53] * result["count"] != []
    assert result["overall"].keys() == STATISTICS
    assert {index: stats["p50"] for index, stats in result["per_gpu"].items()} == {"2": 52, "4": 54}
    monitor.log_summary()
    assert "GPU 4: mean 54.0%" in capsys.readouterr().err
    eventually(
        lambda: all(
            is_gone(p) for p in helpers if not is_gone(p) and p.nice() > psutil.Process().nice()
        )
    )


def test_thresholds(tmp_path):
    with GPUMonitor(tmp_path, interval=0.1) as monitor:
        time.sleep(0.3)

    monitor.assert_thresholds(None)
    monitor.assert_thresholds({"gpu_util_mean_min": 53.5, "gpu_util_p90_min": None, "ttft_max": 0})
    with pytest.raises(AssertionError, match=r"53\.5%, 6\.5 below"):
        monitor.assert_thresholds({"gpu_util_p50_min": 60})
    with pytest.raises(ValueError, match="gpu_util_mean_min"):
        monitor.assert_thresholds({"gpu_util_avg_min": 1})


def test_an_earlier_runs_file_cannot_pass_a_gate_even_under_python_o(tmp_path, monkeypatch):
    with GPUMonitor(tmp_path, interval=0.1):
        pass
    monkeypatch.setenv("FAKENVML_GPUS", "0")
    code = f"""if True:
        import sys
        from rigscope import GPUMonitor
        print(sorted({{"numpy", "pynvml", "requests", "rich", "torch"}} & set(sys.modules)))
        with GPUMonitor("{tmp_path}") as monitor: pass
        monitor.assert_thresholds({{"gpu_util_mean_min": 0}})
    """

    done = subprocess.run(
        [sys.executable, "-O", "-c", code], capture_output=True, text=True, check=False
    )

    assert "AssertionError: Mean GPU utilisation was not measured" in done.stderr
    assert done.stdout == "[]\n"
    assert json.loads((tmp_path / "gpu_utilization.json").read_text())["count"] == 0
