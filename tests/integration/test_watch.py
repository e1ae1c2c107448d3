"""`rigscope watch`, and through it every run's telemetry, on stand-in hardware."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig import fakesys
from tests.rig.commands import in_process
from tests.rig.processes import (
    COMMANDS,
    REPOSITORY,
    eventually,
    is_gone,
    rigscope,
    running,
)
from tests.rig.secret_arguments import LEAKS
from tests.rig.workloads import records_in_process, set_variables

WATCH = ("watch", "--no-push", "--interval=0.1")
# These rest on the real machine, which may be busy. test_findings.py has them on recorded lines.
OF_THE_REAL_HOST = {"cpu_contention", "swapping"}


@pytest.fixture(autouse=True)
def _rig(fake_gpus, sysfs, tmp_path, monkeypatch):
    rig = {
        "FAKENVML_CONTROL": tmp_path / "gpus",
        "RIGSCOPE_PATH_SYSFS": sysfs,
        "PYTHONPATH": REPOSITORY,
    }
    for name, value in (fake_gpus | rig).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def job(code="", seconds=2):
    """A command that runs the code, then lives until that many seconds have been recorded."""
    script = f"""if True:
        import glob, json, os, time
        from tests.rig import fakesys
        sysfs = os.environ["RIGSCOPE_PATH_SYSFS"]
        def gpus(text):
            open(os.environ["FAKENVML_CONTROL"] + "~", "w").write(text)
            os.replace(os.environ["FAKENVML_CONTROL"] + "~", os.environ["FAKENVML_CONTROL"])
        def recorded(seconds):
            until = time.monotonic() + seconds
            path = max(glob.glob(os.environ["RIGSCOPE_DATA_DIR"] + "/runs/*/telemetry.jsonl"))
            lines = lambda: map(json.loads, open(path).read().split("\\n")[:-1])
            while not any(line["monotonic"] > until for line in lines()):
                time.sleep(0.05)
        {code}
        recorded({seconds})
    """
    return ("--", sys.executable, "-c", script)


def watch(*arguments, env=None, status=0):
    with pytest.MonkeyPatch.context() as patch:
        set_variables(patch, env or {})
        return in_process(*WATCH, *arguments, status=status)


def watched(*arguments, **more):
    watch(*arguments, **more)
    (record,) = records_in_process("runs")
    return record


def found(record):
    return {
        (f["code"], f["evidence"].get("gpu", f["evidence"].get("port")))
        for f in record["findings"]
        if f["code"] not in OF_THE_REAL_HOST
    }


def value(record, metric):
    return record["metrics"].get(metric, {}).get("value")


def test_a_healthy_run_has_true_figures_and_no_findings(sysfs):
    """Its error counters are not zero, but they were so before."""
    for name, text in {
        "name": "package-0",
        "energy_uj": 9_000_000,
        "max_energy_range_uj": 10**7,
    }.items():
        fakesys.put(sysfs / "class/powercap/intel-rapl:0" / name, text)
    wrap_around = (
        "fakesys.put(fakesys.Path(sysfs, 'class/powercap/intel-rapl:0/energy_uj'), 4000000)"
    )

    fakesys.write(sysfs, 0, "counters/symbol_error", 9)

    record = watched(*job(f"fakesys.advance(sysfs, 3); {wrap_around}"))

    assert found(record) == set()
    assert value(record, "gpu_utilization_ratio") == pytest.approx(0.535, abs=0.005)
    assert value(record, "peak_gpu_memory_bytes") == 8 << 30
    assert value(record, "cpu_energy_joules") == 5
    (node,) = record["telemetry"]["nodes"]
    for gpu in node["gpus"]:
        assert gpu["energy_joules"] / (300 + 10 * gpu["index"]) == pytest.approx(
            gpu["seconds"], abs=1
        )
        assert gpu["seconds"] >= value(record, "duration_seconds")
    assert value(record, "gpu_energy_joules") == pytest.approx(
        sum(g["energy_joules"] for g in node["gpus"])
    )
    sent = [port["transmit_bytes_per_second"] * port["seconds"] for port in node["ports"]]
    assert sent == pytest.approx([3e9, 6e9])
    assert record["sources"]["gpu_energy_joules"] == "counter"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            r"gpus('THERMAL=3\nPCIE_X8=1,6\nUTIL=6:5\nXID=2:79\nECC_DBE=4:1\nLOST=7')",
            {
                ("gpu_thermal_throttle", 3),
                *(("pcie_downgraded", index) for index in (1, 6)),  # an idle link keeps its width
                ("gpu_straggler", 6),
                *(("gpu_error", index) for index in (2, 4, 7)),
            },
        ),
        (
            "gpus('PIDS=0:{0},0:{1},1:{0},1:4999999,2:{1}'.format(os.getpid(), 1))",
            {("foreign_process", 0)},  # the PID on GPU 1 cannot be matched; GPU 2 is not ours
        ),
        (
            "gpus('UTIL=all:4'); fakesys.write(sysfs, 0, 'counters/symbol_error', 9); "
            "fakesys.write(sysfs, 1, 'hw_counters/np_cnp_sent', 10**6); "
            "fakesys.write(sysfs, 1, 'counters/port_xmit_data', 10**13)",
            {
                ("gpu_starved", None),
                ("hca_errors", "mlx5_0/1"),
                ("hca_congestion", "mlx5_1/1"),
                ("hca_imbalance", "mlx5_1/1"),
            },
        ),
    ],
    ids=["gpus", "foreign", "starved-and-fabric"],
)
def test_each_fault_is_the_right_finding_on_the_right_device(code, expected):
    assert found(watched(*job(code, seconds=4))) == expected


def test_a_hung_driver_hangs_no_run_and_gives_no_partial_energy():
    record = watched(*job("gpus('HANG=all')", seconds=6))

    assert ("gpu_error", 0) in found(record)
    assert (record["status"], value(record, "gpu_energy_joules")) == ("ok", None)


@pytest.mark.parametrize(
    ("flags", "code", "visible", "indexes", "reason"),
    [
        (["--gpus=GPU-fa4e0005"], "gpus('PIDS=2:%d' % os.getpid())", "1", [5], "named"),
        ([], "gpus('PIDS=2:%d' % os.getpid())", "1", [2], "processes"),
        ([], "", "6,GPU-fa4e0001,-1,3", [1, 6], "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_the_figures_cover_the_workloads_gpus(flags, code, visible, indexes, reason):
    _, *command = job(code, seconds=1)
    as_a_grandchild = ("--", "sh", "-c", '"$@"; true', "sh", *command)

    record = watched(*flags, *as_a_grandchild, env={"CUDA_VISIBLE_DEVICES": visible})

    (node,) = record["telemetry"]["nodes"]
    assert [uuid[:12] for uuid in node["workload_gpu_uuids"]] == [
        f"GPU-fa4e000{i}" for i in indexes
    ]
    assert node["workload_gpus_reason"] == reason
    busy = 0.5 + sum(indexes) / len(indexes) / 100
    assert value(record, "gpu_utilization_ratio") == pytest.approx(busy, abs=0.004)


def test_the_warm_up_does_not_count(data_dir):
    wait_for_the_mark = "while 'begin' not in open(max(glob.glob(os.environ['RIGSCOPE_DATA_DIR'] + '/runs/*/tel*'))).read(): time.sleep(0.05)"  # noqa: E501

    record = watched(
        "--warmup=2", "--gpus=0", *job(wait_for_the_mark, seconds=1), env={"FAKENVML_OLD": "0"}
    )

    assert record["telemetry"]["nodes"][0]["seconds"] < value(record, "duration_seconds") - 1
    assert record["sources"]["gpu_energy_joules"] == "integrated_power"


def test_gates_say_by_how_much_they_were_missed():
    holding = ("gpu_util_p5_min=50", "gpu_memory_peak_mib_max=1024", "duration_seconds_max=9min")
    holding += ("gpu_count_min=8", "gpu_faulty_count_max=0", "gpu_nvlinks_up_min=18")
    gates = [f"--assert={gate}" for gate in (*holding, "gpu_util_mean_min=80")]

    watch("--gpus=0", *gates[:-1], "--fail-on=gpu_error", *job(seconds=0.5))
    missed = watch("--gpus=0", *gates, *job(seconds=0.5), status=1)
    hot = watch("--fail-on=gpu_thermal_throttle", *job(), env={"FAKENVML_THERMAL": "3"}, status=1)

    assert missed.stderr.count("gate_missed") == 1
    assert "Mean GPU utilisation was 50%, 30 below gpu_util_mean_min=80." in missed.stderr
    assert "GPU 3 was thermally throttled for 100% of the run (1200 of 1980 MHz)" in hot.stderr


@pytest.mark.parametrize("gate", ["--assert=gpu_energy_joules_max=1e9", "--fail-on=gpu_error"])
@pytest.mark.parametrize(("flags", "gpus"), [((), "0"), (("--warmup=600",), "8")])
def test_a_gate_with_no_samples_fails(gate, flags, gpus):
    watch(gate, *flags, "--", "true", env={"FAKENVML_GPUS": gpus}, status=1)


def test_no_fault_can_be_ruled_out_with_the_driver_down():
    env = {"FAKENVML_INIT_ERROR": "LIB_RM_VERSION_MISMATCH"}

    watch("--assert=gpu_faulty_count_max=0", "--", "true", env=env, status=1)


def test_streams_and_status_pass_through_and_secrets_do_not(data_dir):
    command = ["--", "sh", "-c", "cat; echo oops >&2; exit 7", "--api-key", "hunter2", "--help"]

    plain, as_json = (
        subprocess.run(
            [COMMANDS / "rigscope", *WATCH, *how, *command],
            input="in\n",
            capture_output=True,
            text=True,
            check=False,
        )
        for how in ([], ["--json"])
    )

    assert (plain.returncode, plain.stdout, plain.stderr[:5]) == (7, "in\n", "oops\n")
    assert as_json.returncode == 7
    assert re.fullmatch(r"in\noops\nsh .* ended with status 7\.\n", as_json.stderr)
    assert json.loads(as_json.stdout)[0]["status"] == "failed"
    assert "hunter2" not in "".join(p.read_text() for p in data_dir.rglob("*") if p.is_file())


COUNTS_SIGNALS = """if True:
    import signal, sys, time
    heard = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: heard.append(1))
    print("ready", flush=True)
    while not heard: time.sleep(0.01)
    time.sleep(0.5)
    sys.exit(40 + len(heard))
"""


@pytest.mark.parametrize("from_keyboard", [False, True])
def test_a_signal_reaches_the_command_once(tmp_path, from_keyboard):
    keyboard, terminal = pty.openpty()

    def take_the_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.login_tty(terminal)

    command = [COMMANDS / "rigscope", *WATCH, "--", sys.executable, "-c", COUNTS_SIGNALS]
    with running(command, tmp_path / "log", preexec_fn=take_the_terminal) as process:
        os.close(terminal)
        assert b"ready" in os.read(keyboard, 100)
        if from_keyboard:
            os.write(keyboard, b"\x03")
        else:
            process.terminate()
        assert process.wait(60) == 41

    os.close(keyboard)
    assert records_in_process("runs")[0]["status"] == "interrupted"


def test_the_recorder_is_nice_and_ends_with_a_killed_runner(tmp_path, data_dir):
    with (
        running(["sleep", "300"], tmp_path / "log") as target,
        running([COMMANDS / "rigscope", *WATCH, f"--pid={target.pid}"], tmp_path / "log") as runner,
    ):
        eventually(lambda: any(p.read_text().count("\n") > 2 for p in data_dir.glob("runs/*/tel*")))
        helpers = psutil.Process(runner.pid).children(recursive=True)
        assert [helper.nice() for helper in helpers] == [min(19, os.nice(0) + 10)] * 2

        runner.kill()

        eventually(lambda: all(map(is_gone, helpers)))


def test_a_running_process_is_watched_until_it_ends(tmp_path):
    _, *command = job(
        "while not glob.glob(os.environ['RIGSCOPE_DATA_DIR'] + '/runs/*/tel*'): time.sleep(0.05)"
    )

    with running(command, tmp_path / "log", {"CUDA_VISIBLE_DEVICES": "7"}) as target:
        record = watched(f"--pid={target.pid}")  # it is a zombie meanwhile: nobody waits for it

    assert value(record, "gpu_utilization_ratio") == pytest.approx(0.57)
    assert record["params"]["command"] == [sys.executable, "-c", "***"]
    assert record["case"].startswith("attached=true,")


def test_other_nodes_are_read_through_their_exporters(start_exporter):
    node = start_exporter("--hostname=far", GPUS=2, THERMAL=1, XID="0:13")
    node.until(lambda s: s.find("gpu_xid_info") and s.find("gpu_throttled", gpu="1"))
    flags = ("--hostname=near", f"--telemetry-from={node.url}", f"--push={node.url}", "--json")

    (record,) = json.loads(rigscope("watch", *flags, *job(), env={"FAKENVML_GPUS": "1"}).stdout)

    assert record["nodes"] == ["near", "far"]
    assert found(record) == {("gpu_thermal_throttle", 1), ("gpu_error", 0)}  # a recent XID stands
    assert all(
        f["message"].startswith("On far: GPU") for f in record["findings"] if "gpu" in f["evidence"]
    )
    assert node.scrape().value("run_finding", code="gpu_thermal_throttle", severity="warning") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either"),
        (["python", "x.py"], "after `--`"),
        (["--", "no-such-program"], "no such program"),
        (["--", "true -u me:hunter2"], "Cannot run 'true ...': it is not the name"),
        (["--gpus=9", "--", "true"], "no GPU 9"),
        (["--assert=gpu_util_maen_min=5", "--", "true"], "Did you mean gpu_util_mean_min?"),
        (["--assert=gpu_util_mean_min=nan", "--", "true"], "percentage"),
        (["--fail-on=gpu_eror", "--", "true"], "Did you mean gpu_error?"),
    ],
)
def test_bad_usage_runs_nothing(arguments, message, data_dir):
    with pytest.raises(UsageError, match=re.escape(message)):
        watch(*arguments)

    assert not (data_dir / "runs").exists()


def test_a_node_that_is_not_there_is_noticed_before_the_run(dead_url):
    with pytest.raises(UsageError, match="No telemetry"):
        watch(f"--telemetry-from={dead_url}", "--", "true")


def test_no_secret_reaches_the_record_the_api_or_an_export(exporter, tmp_path):
    arguments = [word for line in LEAKS for word in shlex.split(line)]

    done = rigscope("watch", "--push", exporter.url, "--json", "--", "true", *arguments)
    in_process("export", "--output", tmp_path / "all.jsonl")

    (record,) = json.loads(done.stdout)
    stored = exporter.get(f"/api/v1/runs/{record['run_id']}").json()
    assert stored["params"] == record["params"]
    assert "4821" not in str(record["params"]["command"])
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert b"hunter" not in b"".join(files) + done.stderr.encode()


def test_record_command_reaches_the_record():
    record = watched("--record-command", "--", "true", "fast", "--api-key", "hunter")

    assert record["params"]["command"] == ["true", "fast", "--api-key", "***"]
