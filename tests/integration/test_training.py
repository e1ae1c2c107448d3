"""`rigscope train` and `measure`, as their users run them."""

import json
import re
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rigscope import measure
from rigscope.workloads.train import training
from rigscope.workloads.train.models import dqn, mamba2
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.processes import COMMANDS, eventually, free_port, running
from tests.rig.workloads import records_in_process, set_variables

QUICK = "--epochs 2 --steps-per-epoch 3 --batch-size 4 --sequence-length 8 --no-push".split()


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("rigscope.workloads.train.probes._BUDGET_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    yield
    torch.set_flush_denormal(False)  # training sets this for the whole process


def script(tmp_path, patch):
    """The command, with a fault put into it first."""
    ending = "\nimport sys\nfrom rigscope.cli.main import main\nsys.exit(main())\n"
    (tmp_path / "patched.py").write_text(textwrap.dedent(patch) + ending)
    return tmp_path / "patched.py"


def test_all_four_models_are_projected_and_summed(tmp_path):
    flags = "--dataset-size 1000 --price-per-hour 2 --precision bf16".split()

    records = records_in_process("train", *QUICK, *flags)

    summary = json.loads((tmp_path / "training_benchmarks.json").read_text())
    steps = {"MAMBA2": 100 * 250, "DQN": 50 * 250, "PPO": 50 * 32, "TFT": 80 * 250}
    assert [record["subject"] for record in records] == list(steps)
    for record, entry in zip(records, summary["estimates"], strict=True):
        got = {name: stat["value"] for name, stat in record["metrics"].items()}
        measured, estimate = entry["benchmark"], entry["estimate"]
        training_seconds = steps[entry["model"]] * sum(measured["epoch_times"]) / 6
        assert estimate["estimated_seconds"] == pytest.approx(
            got["startup_seconds"] + got["warmup_seconds"] + training_seconds
        )
        assert estimate["low_seconds"] < estimate["estimated_seconds"] < estimate["high_seconds"]
        assert got["step_data_seconds"] + got["step_update_seconds"] == pytest.approx(
            got["step_seconds"]
        )
        assert (measured["avg_gpu_utilization_percent"], measured["peak_vram_mb"]) == (None, None)
        assert record["variant"] == "cpu-bf16"
    assert records[1]["case"] == "batch=4,length=8,samples=1000,size=small,steps=3,target=50"
    assert [records[1]["params"][key] for key in ("models", "target_epochs")] == ["DQN", 50]
    assert [summary["config"][key] for key in ("models", "target_epochs")] == [list(steps), None]
    hours = sum(entry["estimate"]["estimated_hours"] for entry in summary["estimates"])
    assert [summary[f"total_{name}"] for name in ("hours", "weeks", "cost")] == pytest.approx(
        [hours, hours / 168, 2 * hours]
    )


def test_gpu_figures_and_energy_are_those_of_the_epochs(tmp_path, fake_gpus, monkeypatch):
    flags = (
        "--models dqn --gpus 0 --steps-per-epoch 600 --price-per-kwh 0.3 --output deep/plan.json"
    )

    set_variables(monkeypatch, fake_gpus)
    # The model trains on the CPU, but the run is told that it used the GPU.
    monkeypatch.setattr(f"{training.__name__}._Training._describe_ranks", lambda _: None)

    done = in_process("train", *QUICK, *flags.split())

    (record,) = records_in_process("runs")
    summary, gpu = (
        json.loads((tmp_path / "deep/plan.json").read_text()),
        record["telemetry"]["nodes"][0]["gpus"][0],
    )
    kwh = summary["total_hours"] * gpu["power_watts"] / 1000
    assert summary["benchmarks"][0]["avg_gpu_utilization_percent"] == pytest.approx(
        100 * gpu["utilization_ratio"]
    )
    assert summary["total_energy_kwh"] == pytest.approx(kwh, rel=0.25)
    assert summary["total_cost"] == pytest.approx(0.3 * summary["total_energy_kwh"])
    assert "an epoch is 600 steps, 2,400 transitions" in done.stdout
    assert "faster than the 4 weeks planned" in done.stdout
    assert "built-in epoch only" in done.stdout


def test_training_on_the_cpu_is_not_charged_a_named_gpu(fake_gpus, monkeypatch):
    set_variables(monkeypatch, fake_gpus)

    (record,) = records_in_process("train", *QUICK, "--models=dqn", "--device=cpu", "--gpus=0")

    (node,) = record["telemetry"]["nodes"]
    assert (len(node["gpus"]) > 0, node["workload_gpus_reason"]) == (True, "cpu_only")
    assert not {"gpu_energy_joules", "gpu_utilization_ratio"} & record["metrics"].keys()


def test_a_batch_that_does_not_fit_is_a_result_of_the_search(tmp_path, monkeypatch):
    collect = dqn.Task.collect

    def collect_few(task):
        return torch.empty(1 << 45) if task.samples_per_step > 2 else collect(task)

    monkeypatch.setattr(dqn.Task, "collect", collect_few)

    done = in_process("train", *QUICK, "--models=dqn", "--find-batch-size")

    records, summary = records_in_process("runs"), (tmp_path / "training_benchmarks.json")
    found = json.loads(summary.read_text())["batch_sizes"]["DQN"]
    assert {r["params"]["batch_size"] for r in records if r["status"] == "ok"} == {1, 2}
    assert len({record["group_id"] for record in records} - {None}) == 1
    assert found["out_of_memory"] in ([3, 4], [4])
    assert f"--batch-size {found['best']} " in done.stdout
    assert "out of memory" in done.stdout


def test_another_failure_ends_the_search_without_a_winner(monkeypatch):
    monkeypatch.setattr(dqn.Task, "learning_rate", 1e30)

    done = in_process("train", *QUICK, "--models=dqn", "--find-batch-size", status=1)

    assert "loss was not finite" in done.stdout
    assert "has no result" in done.stdout


def test_out_of_memory_and_a_bad_loss_fail_their_models_and_the_rest_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(mamba2.Task, "collect", lambda _: torch.empty(1 << 40))
    monkeypatch.setattr(dqn.Task, "learning_rate", 1e30)

    done = in_process("train", *QUICK, "--models", "Mamba2", "dqn", "ppo", status=1)

    summary = json.loads((tmp_path / "training_benchmarks.json").read_text())
    assert "Lower --batch-size" in summary["failed"][0]["error"]
    assert "loss was not finite" in summary["failed"][1]["error"]
    assert [entry["model"] for entry in summary["benchmarks"]] == ["PPO"]
    assert summary["verdict"] is None
    assert "without MAMBA2 and DQN" in done.stdout


def on_two_ranks(tmp_path, patch, *models):
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}".split()
    command = [COMMANDS / "torchrun", *launch, script(tmp_path, patch), "train", *QUICK, "--json"]
    command = ["env", "GLOO_SOCKET_IFNAME=lo", *command, "--models", *models]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def test_without_torch_it_says_how_to_get_it_and_measure_needs_none(tmp_path):
    patch = """
        import sys
        sys.modules["torch"] = None
        from rigscope import measure
        with measure("plain", total_steps=10, warmup_steps=0, push=False) as run:
            run.step()
        print(run.record["status"])
    """

    done = subprocess.run(
        [sys.executable, script(tmp_path, patch), "train"],
        capture_output=True,
        text=True,
        check=False,
    )

    assert (done.returncode, done.stdout) == (2, "ok\n")
    assert "pip install '.[train]'" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--models manba2", "Did you mean MAMBA2?"),
        ("--output .", "another --output"),
        ("--device cuda:99", "only cpu"),
    ],
)
def test_bad_usage(flags, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        in_process("train", *flags.split())


def test_the_users_loop_is_timed_without_its_warm_up_and_pushed(exporter, monkeypatch):
    clock = SimpleNamespace(seconds=100.0)
    monkeypatch.setattr("rigscope.api.own_loop._clock", lambda: clock.seconds)

    with measure(
        "mine", total_steps=1000, warmup_steps=1, case={"batch": 32}, push=exporter.url
    ) as run:
        clock.seconds += 30
        run.step(samples=32, loss=4.0)
        for _ in range(10):
            clock.seconds += 0.25
            run.step(samples=32, loss=1.0)
        clock.seconds += 30  # saving a checkpoint is not a step

    got = {name: stat["value"] for name, stat in run.record["metrics"].items()}
    assert (got["warmup_seconds"], got["step_seconds"]) == (30, 0.25)
    assert (got["projected_training_seconds"], got["samples_per_second"]) == (280, 128)
    assert (got["first_loss"], got["last_loss"], run.record["case"]) == (
        4,
        1,
        "batch=32,total_steps=1000",
    )
    assert exporter.run_ids() == [run.record["run_id"]]


def test_a_slow_loader_is_timed_and_named_as_the_limit(monkeypatch):
    clock = SimpleNamespace(seconds=100.0)
    monkeypatch.setattr("rigscope.api.own_loop._clock", lambda: clock.seconds)

    def loader():
        for batch in range(10):
            clock.seconds += 0.2
            yield batch

    seen = []
    with measure("mine", push=False) as run:
        for batch in run.batches(loader()):
            clock.seconds += 0.1
            seen.append(batch)
            run.step(samples=3, tokens=600)

    got = {name: stat["value"] for name, stat in run.record["metrics"].items()}
    limit = run.record["limit"]
    assert seen == list(range(10))
    assert (got["step_data_seconds"], got["tokens_per_second"]) == pytest.approx((0.2, 2000))
    assert (limit["resource"], "67% of each 300 ms step" in limit["message"]) == (
        "data_loading",
        True,
    )
    assert limit["advice"][-1]["gain_low"] < 3 < limit["advice"][-1]["gain_high"]


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError, "failed"), (KeyboardInterrupt, "interrupted")]
)
def test_an_error_in_the_loop_is_recorded_and_raised_again(error, status):
    def train():
        with measure("mine", 10, warmup_steps=0, push=False) as run:
            run.step()
            raise error

    with pytest.raises(error):
        train()

    (record,) = records_in_process("runs")
    assert record["status"] == status
    assert ("projected_training_seconds" in record["metrics"]) == (status != "failed")


def test_numpys_numbers_count_as_numbers_and_a_secret_stays_out_of_the_case():
    how = {"case": {"api_key": "SEKRET"}, "price_per_hour": np.float64(2), "push": False}
    with measure("mine", 10, warmup_steps=0, **how) as run:
        for loss in (3, 2, 1):
            run.step(samples=np.int16(32000), loss=np.float32(loss))

    got = {name: stat["value"] for name, stat in run.record["metrics"].items()}
    assert got["samples_per_second"] * got["step_seconds"] == pytest.approx(32000)
    assert (got["first_loss"], got["last_loss"]) == (3, 1)
    assert "SEKRET" not in json.dumps(run.record)


def test_a_loop_shorter_than_its_warm_up_has_no_figures():
    with measure("mine", 10, push=False) as run:
        run.step()

    assert "lower warmup_steps" in run.record["error"]
    assert "step_seconds" not in run.record["metrics"]


def step_rows(data_dir):
    texts = [path.read_text() for path in data_dir.glob("runs/*/samples.jsonl")]
    return [json.loads(line) for line in "".join(texts).split("\n")[:-1]]


@pytest.mark.parametrize("own", [False, True])
def test_a_killed_run_keeps_its_steps(tmp_path, data_dir, own):
    loop = """
        import time, rigscope
        with rigscope.measure("mine", push=False) as run:
            while True:
                time.sleep(0.001)
                run.step()
    """
    flags = [*QUICK, "--models=dqn", "--steps-per-epoch=50", "--epochs=1000"]
    command = [sys.executable, script(tmp_path, loop if own else ""), "train", *flags]

    with running(command, tmp_path / "log") as process:
        eventually(lambda: len(step_rows(data_dir)) > 20, 120)
        process.kill()
        process.wait()

    assert [row["step"] for row in step_rows(data_dir)][:20] == list(range(20))
    assert not list(data_dir.glob("runs/*/run.json"))


def test_a_file_that_is_no_summary_is_never_replaced(tmp_path):
    (mine := tmp_path / "results.json").write_text('{"mine": 1}')

    with pytest.raises(UsageError, match="is not a summary"):
        in_process("train", "--models=DQN", f"--output={mine}")

    assert mine.read_text() == '{"mine": 1}'


def test_two_ranks_make_one_record_per_model_and_name_a_failed_or_slow_rank(tmp_path):
    """TFT's loss overflows on both ranks. On rank 1, PPO runs out of memory and DQN is slow."""
    patch = """
        import itertools, os, time
        from rigscope.workloads.train import ranks
        from rigscope.workloads.train.models import dqn, ppo, tft
        ranks._STEP_SECONDS, steps = 8, itertools.count()
        dqn_collect, ppo_collect = dqn.Task.collect, ppo.Task.collect
        def fail(task):
            if next(steps) == 2:
                raise MemoryError
            return ppo_collect(task)
        if os.environ["RANK"] == "1":
            ppo.Task.collect = fail
            dqn.Task.collect = lambda task: time.sleep(0.3) or dqn_collect(task)
        tft.Task.learning_rate = 1e30
    """

    diverged, failed, record = on_two_ranks(tmp_path, patch, "tft", "ppo", "dqn")

    got = {name: stat["value"] for name, stat in record["metrics"].items()}
    assert "loss was not finite" in diverged["error"]
    assert failed["error"].startswith("On rank 1: Out of memory")
    assert (record["status"], len(records_in_process("runs"))) == ("ok", 3)
    assert "ranks=2" in record["case"]
    assert got["samples_per_second"] * got["step_seconds"] == pytest.approx(8)
    assert got["allreduce_bus_bandwidth_bytes_per_second"] > 0
    assert [f["evidence"]["rank"] for f in record["findings"] if f["code"] == "slow_rank"] == [1]
