"""`rigscope check` on a stand-in node, beside an exporter, and with a burn-in."""

import json
import os
import re
import socket
import subprocess

import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.exporter import QUICK, Exporter
from tests.rig.health_node import Node
from tests.rig.health_scenarios import xid_line
from tests.rig.processes import COMMANDS, REPOSITORY, eventually, free_port, records_of, rigscope

PLUGIN = REPOSITORY / "deploy/node-problem-detector/rigscope-health.sh"
LOGS = REPOSITORY / "tests/data/kmsg"


@pytest.fixture
def node(tmp_path, fake_gpus, dead_url, monkeypatch):
    node = Node(tmp_path, fake_gpus)
    node.set(hostname="node7", web_listen_address=dead_url.removeprefix("http://"))
    for name, value in node.env.items():
        monkeypatch.setenv(name, value)
    return node


@pytest.fixture
def faulty_exporter(node, tmp_path):
    """It has seen an XID that a new look cannot, and keeps its events in a folder of its own."""
    env = node.env | {"RIGSCOPE_HEALTH_PATH": str(tmp_path / "own"), "RIGSCOPE_TOKEN": "secret"}
    env |= {"FAKENVML_XID": "1:48"}
    with Exporter(tmp_path / "exporter", env=env, waits=QUICK) as exporter:
        exporter.until(lambda scrape: scrape.value("health_status") == 2)
        yield exporter


def check(*arguments, status):
    words = ("check", "--json", "--timeout=15", *arguments)
    return json.loads(in_process(*words, status=status).stdout)


def found(verdict):
    return [(p["check"], p["severity"], p["component"]) for p in verdict["problems"]]


def plugin(severity, **env):
    path = f"{COMMANDS}:{os.environ['PATH']}"
    done = subprocess.run(
        [PLUGIN, severity], env=os.environ | {"PATH": path} | env, capture_output=True, check=False
    )
    return done.returncode, done.stdout.decode()


def test_a_healthy_node_passes_without_pytorch_or_numpy(node):
    done = rigscope("check", env={"COLUMNS": "80", "PYTHONPROFILEIMPORTTIME": "1"})

    assert done.stdout.startswith("OK: node7 is fit to run a job")
    assert "gpu_xid_fatal" in done.stdout.partition("Passed")[2]
    assert max(map(len, done.stdout.splitlines())) <= 80
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"torch", "numpy", "pandas", "aiohttp"}


def test_the_exit_status_follows_the_severity(node):
    node.gpus(PCIE_GEN="1:3")
    assert found(check(status=1)) == [("gpu_pcie_degraded", "warning", "gpu1")]
    assert check("--fail-on=critical", status=0)["status"] == "warning"

    said = in_process("check", "--fail-on=critical", "--expect.gpus=8", status=1).stdout
    assert said.startswith("CRITICAL: node7 is not fit to run a job (2 problems).")
    assert said.index("gpus_missing") < said.index("Fix:") < said.index("gpu_pcie_degraded")
    line = in_process("check", "--brief", "--fail-on=never", "--expect.gpus=8").stdout
    assert line.startswith("critical: gpus_missing: ")
    assert line.count("\n") == 1


def test_each_saved_kernel_log_gets_its_own_verdict_and_leaves_the_node_alone(node):
    node.gpus(GPUS=8)

    for name, case in json.loads((LOGS / "expected.json").read_text()).items():
        verdict = check(f"--path.kmsg={LOGS / name}", "--fail-on=never", status=0)
        assert verdict["status"] in {case["status"], *case.get("tolerated", ())}, name
        assert re.search(case.get("mentions", ""), json.dumps(verdict["problems"])), name

    assert check(status=0)["status"] == "ok"


def test_a_run_with_another_procfs_still_sees_its_processes_and_the_fault(node):
    node.log(xid_line(0, 119))

    (run,) = records_of("watch", "--no-push", "--gpus=0", "--", "true")

    assert "gpu_xid_fatal" in [finding["evidence"].get("check") for finding in run["findings"]]


def test_an_event_stands_until_it_is_cleared(node):
    node.log(xid_line(3, 119))
    assert found(check(status=1)) == [("gpu_xid_fatal", "critical", "gpu3")]

    assert "Cleared gpu_xid_fatal" in in_process("check", "--clear", "gpu_xid_fatal").stdout

    assert check(status=0)["status"] == "ok"
    with pytest.raises(UsageError, match="Did you mean gpu_xid_fatal"):
        in_process("check", "--clear", "gpu_xid_fatl")


def test_it_agrees_with_the_nodes_exporter_and_clears_it(faulty_exporter, monkeypatch):
    own = f"--web.listen-address={faulty_exporter.address}"
    port = faulty_exporter.address.partition(":")[2]
    monkeypatch.setenv("RIGSCOPE_TOKEN", "secret")  # which goes only to the push address

    assert check(own, "--no-exporter", status=0)["status"] == "ok"
    assert found(check(own, status=1)) == [("gpu_xid_fatal", "critical", "gpu1")]
    assert plugin("critical", NODE_IP="127.0.0.1", EXPORTER_PORT=port) == (
        1,
        "critical: gpu_xid_fatal (gpu1)\n",
    )

    refused = check(faulty_exporter.url, "--clear=gpu_xid_fatal", status=1)
    assert "--token-env" in refused["failures"][faulty_exporter.url]
    cleared = check(own, "--clear=gpu_xid_fatal", "--token-env=RIGSCOPE_TOKEN", status=0)
    assert [problem["component"] for problem in cleared["cleared"]] == ["gpu1"]
    eventually(lambda: faulty_exporter.scrape().value("health_status") == 0)
    assert plugin("warning", NODE_IP="127.0.0.1", EXPORTER_PORT=port)[0] == 0


def test_a_node_that_gives_no_verdict_is_never_ok(faulty_exporter, dead_url, fake_ollama):
    urls = [faulty_exporter.url, dead_url, fake_ollama.url]

    verdict = check(*urls, "--fail-on=critical", status=1)

    assert [(p["url"], p["check"]) for p in verdict["problems"]] == [
        (faulty_exporter.url, "gpu_xid_fatal"),
        (dead_url, "exporter_unreachable"),
        (fake_ollama.url, "exporter_unreachable"),
    ]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        said = in_process("check", address, dead_url, "--timeout=0.1", status=1).stdout
    assert said.startswith("CRITICAL: 2 nodes: 2 critical")
    assert "no answer within 0.1 s" in said
    with pytest.raises(UsageError, match="has no effect with a URL"):
        in_process("check", dead_url, "--expect.gpus=8")


def test_the_detectors_plugin_follows_its_protocol(node, dead_url):
    config = json.loads(PLUGIN.with_name("rigscope-monitor.json").read_text())
    node.gpus(PCIE_GEN="1:3")

    answers = {rule["condition"]: plugin(*rule["args"]) for rule in config["rules"]}

    assert list(answers) == [condition["type"] for condition in config["conditions"]]
    assert [status for status, _ in answers.values()] == [0, 1]
    assert answers["RigscopeDegraded"][1].startswith("warning: gpu_pcie_degraded: ")
    assert plugin("critical", RIGSCOPE_EXPECT_GPUS="many")[0] == 2
    assert plugin("critical", NODE_IP="127.0.0.1", EXPORTER_PORT=dead_url.split(":")[2])[0] == 2


def test_a_burn_in_of_the_cpu_never_passes_for_one_of_the_gpus(node):
    with pytest.raises(UsageError, match="PyTorch sees no CUDA or ROCm GPU"):
        in_process("check", "--burn=1s")
    with pytest.raises(UsageError, match="--device needs --burn"):
        in_process("check", "--device=cuda")


def test_a_burn_in_under_torchrun_names_the_faulty_node_and_is_stored(node):
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}".split()
    burn = "check --burn 0.3s --device cpu --matrix-size 64 --memory-mib 1 --no-push --json"
    path = f"{REPOSITORY}/tests/rig/faulty_worker:{REPOSITORY}"
    env = {"PYTHONPATH": path, "FAULTY_RANK": "1", "GLOO_SOCKET_IFNAME": "lo"}

    done = subprocess.run(
        [COMMANDS / "torchrun", *launch, "-m", "rigscope", *burn.split()],
        env=os.environ | env,
        capture_output=True,
        check=False,
    )

    verdict = json.loads(done.stdout)
    assert done.returncode == 1
    assert set(found(verdict)) >= {
        ("burn_wrong_result", "critical", "cpu on node1"),
        ("burn_slower_than_peers", "warning", "cpu on node1"),
        ("hca_ports_missing", "critical", "node on node1"),
    }
    assert [d.get("wrong_values") for d in verdict["burn"]["devices"]] == [None, {"matmul": 1}]
    (record,) = records_of("runs")
    assert (record["kind"], record["status"]) == ("burn", "failed")
    assert (record["run_id"], record["nodes"]) == (verdict["burn"]["run_id"], ["node0", "node1"])
    assert record["metrics"]["allreduce_bus_bandwidth_bytes_per_second"]["value"] > 0
