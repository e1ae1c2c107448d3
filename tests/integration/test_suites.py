"""`rigscope run`."""

import json
import signal
import subprocess

import pytest

from rigscope.tools.suite.reading import read_suite
from rigscope_exporter.common.errors import UsageError
from tests.rig import fakesys
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS, REPOSITORY, eventually, records_of, rigscope, running

EXAMPLES = REPOSITORY / "examples"
SUITE = """\
repeats: 2
tags: {team: café}
benchmarks:
  - kind: serving
    options: &usual {concurrency: [1, 2], insecure: no, variant: 1.10}
    matrix:
      endpoint: [chat, completions]
  - kind: watch
    repeats: 1
    options:
      command: sh -c 'echo $${HOME}'
"""


def suite(tmp_path, text):
    (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "s.yaml"


def test_the_plan(tmp_path, data_dir):
    lines = rigscope("run", suite(tmp_path, SUITE), "--dry-run").stdout.splitlines()

    tags = "--tag=suite=s '--tag=team=café'"
    serving = f"rigscope serving {tags} --concurrency=1 --concurrency=2 --variant=1.10 --endpoint="
    watch = f"rigscope watch {tags} -- sh -c 'echo ${{HOME}}'"
    assert lines == [
        f"{serving}chat",
        f"{serving}completions",
        watch,
        f"{serving}chat  # repeat 2",
        f"{serving}completions  # repeat 2",
    ]
    assert not data_dir.exists()


@pytest.mark.parametrize(
    "data",
    [
        SUITE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        SUITE.replace("kind: serving", "Kind: Serving")
        .replace("  ", "\N{NO-BREAK SPACE} ")
        .encode(),
    ],
    ids=["windows", "pasted"],
)
def test_it_reads_the_same_however_it_was_saved(tmp_path, data):
    assert read_suite(suite(tmp_path, data)) == read_suite(suite(tmp_path, SUITE))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    with pytest.raises(UsageError, match="UTF-8"):
        read_suite(suite(tmp_path, SUITE.encode(encoding)))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "concurrency",
            "concurency",
            "line 5: concurency is not an option of serving. Did you mean concurrency",
        ),
        ("kind: watch", "kind: wach", "line 8: .* Did you mean watch"),
        ("completions]", "compl]", "line 7: argument --endpoint"),
        ("    repeats: 1", "    url: x", "line 9: .* go under `options:`"),
        (
            "    repeats: 1",
            "    gates: {gpu_util_mean_mn: 5}",
            "line 9: .* Did you mean gpu_util_mean_min",
        ),
        ("    repeats: 1", "    repeats: 0", "line 9: repeats must be"),
        ("insecure: no", "find-max: yes", "line 4: --find-max needs --slo"),
        ("insecure: no", "url: [a, b]", "line 5: url takes one value"),
        ("insecure: no", "url: '${NOT_SET_HERE}'", "line 5: NOT_SET_HERE is not set"),
        ("repeats: 2", "repeats: 2000", "from 1 to 2000 steps"),
        ("tags: {team: café}", "tags: &a [*a, *a]", "once its aliases are expanded"),
        ("repeats: 2", "repeats: 2\nrepeats: 3", "line 2: repeats is set twice"),
    ],
    ids=range(12),
)
def test_an_error_has_its_place(tmp_path, old, new, words):
    with pytest.raises(UsageError, match=words):
        read_suite(suite(tmp_path, SUITE.replace(old, new)))


def test_a_failure_does_not_stop_the_rest_and_resume_does_only_what_is_left(tmp_path):
    text = f"""
    benchmarks:
      - kind: watch
        matrix:
          command: [[test, -e, {tmp_path}/fixed], [sh, -c, "echo ran >> {tmp_path}/count"]]
    """

    first = records_of("run", suite(tmp_path, text), "--no-push", status=1)
    (tmp_path / "fixed").touch()
    second = records_of("run", tmp_path / "s.yaml", "--no-push", "--resume")

    assert [run["status"] for run in first + second] == ["failed", "ok", "ok", "ok"]
    assert (tmp_path / "count").read_text() == "ran\n"
    assert len({run["group_id"] for run in first + second}) == 1


def test_each_step_gets_the_settings_of_the_node(tmp_path, sysfs):
    text = json.dumps({"benchmarks": [{"kind": "watch", "options": {"command": "true"}}]})
    settings = ("--path.sysfs", sysfs, "--expect.hca-ports=2")

    (run,) = records_of(
        "run", suite(tmp_path, text), "--no-push", *settings, "--collector.hca.device-exclude=.*_1"
    )

    (finding,) = (f for f in run["findings"] if f["evidence"].get("check") == "hca_ports_missing")
    assert "1 of the 2" in finding["message"]


def test_an_interrupt_keeps_the_step_and_starts_no_other(tmp_path):
    options = {"command": f"sh -c 'touch {tmp_path}/on; exec sleep 600'"}
    text = json.dumps({"repeats": 3, "benchmarks": [{"kind": "watch", "options": options}]})
    command = [COMMANDS / "rigscope", "run", suite(tmp_path, text), "--no-push", "--json"]

    with running(command, tmp_path / "log", stdout=subprocess.PIPE) as process:
        eventually((tmp_path / "on").exists)
        process.send_signal(signal.SIGINT)

        assert [run["status"] for run in json.loads(process.stdout.read())] == ["interrupted"]
        assert process.wait() == 130


def test_the_laptop_example(fake_ollama):
    records = records_of("run", EXAMPLES / "laptop.yaml", "--no-push")

    assert {(run["kind"], run["case"]) for run in records if run["subject"] != "cuda:0"} >= {
        ("baseline", "matrix=2048"),
        ("ollama", "output=64,prompt=64"),
        ("ollama", "output=64,prompt=512"),
    }


def test_the_acceptance_example_catches_each_fault(fake_gpus, sysfs):
    env = {
        "BURN_IN": "sleep 3",
        "WARMUP_SECONDS": "0",
        "LEAST_BYTES_PER_SECOND": "1e15",
        "FAKENVML_THERMAL": "2",
        # None of these happens during the run.
        "RIGSCOPE_EXPECT_GPUS": "9",
        "FAKENVML_REMAP_PENDING": "0",
        "NVLINKS_PER_GPU": "18",
        "FAKENVML_NVLINK_DOWN": "1:17",
        "RIGSCOPE_EXPECT_HCA_PORTS": "2",
        "RIGSCOPE_EXPECT_HCA_RATE_GBPS": "400",
        "RIGSCOPE_PATH_SYSFS": str(sysfs),
    }
    fakesys.write(sysfs, 0, "state", "1: DOWN")
    fakesys.write(sysfs, 1, "rate", "200 Gb/sec (2X NDR)")

    records = records_of(
        "run", EXAMPLES / "node-acceptance.yaml", "--no-push", env=fake_gpus | env, status=1
    )

    missed = [
        f["evidence"]["gate"]
        for run in records
        for f in run["findings"]
        if f["code"] == "gate_missed"
    ]
    assert missed == [
        *("memory_bandwidth_bytes_per_second_min", "health_problem_count_max", "gpu_count_min"),
        *("gpu_nvlinks_up_min", "hca_ports_up_min", "hca_rate_gbps_min"),
    ]
    checks = {finding["evidence"].get("check") for finding in records[-1]["findings"]}
    assert checks >= {"gpu_thermal_throttle", "gpu_remap_pending", "gpus_missing"}


def test_the_serving_example(tmp_path):
    with pacer(tmp_path, "--ttft-ms", 20) as server:
        env = {"SERVER_URL": server.url, "DURATION": "0.2", "REPEATS": "1", "OUTPUT_TOKENS": "4"}
        env["SLO"] = "e2e=5min"  # which a busy machine meets too

        records = records_of(
            "run", EXAMPLES / "serving-sweep.yaml", "--no-push", "--tag=build=x", env=env
        )

    assert [run["metrics"]["offered_concurrency"]["value"] for run in records] == [1, 8, 32]
    assert records[0]["tags"] == {"build": "x", "suite": "serving-sweep"}
