"""The files in deploy/slurm/, run by a real Slurm on a stand-in node."""

import json

import pytest

from tests.rig import usage
from tests.rig.health_node import Node
from tests.rig.processes import COMMANDS
from tests.rig.slurm import real_slurm

ACCEPTANCE = "deploy/slurm/acceptance.sbatch"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, fake_gpus, dead_url):
    folder = tmp_path_factory.mktemp("slurm")
    node = Node(folder, fake_gpus)
    node.gpus(GPUS=8, UTIL="all:95")
    node.set(web_listen_address=dead_url.removeprefix("http://"), data_dir=folder / "data")
    # As people write systemd's environment files. A shell would fail on the regular expression.
    lines = [f'{name}="{value}"' for name, value in node.env.items() if name != "LD_LIBRARY_PATH"]
    lines += ["# spare adapters", "", "RIGSCOPE_COLLECTOR_HCA_DEVICE_EXCLUDE=mlx5_(8|9)"]
    (folder / "environment").write_text("\r\n".join(lines))
    variables = {"RIGSCOPE_ENVIRONMENT_FILE": str(folder / "environment")}
    paths = {"PATH": str(COMMANDS), "LD_LIBRARY_PATH": node.env["LD_LIBRARY_PATH"]}
    with real_slurm(folder, variables, paths) as slurm:
        yield slurm, node


def test_the_health_check_drains_for_a_fault_and_undoes_only_its_own_drain(cluster):
    slurm, node = cluster

    def update(*changes):
        assert not slurm.call("scontrol", "update", f"NodeName={slurm.node}", *changes).returncode

    node.gpus(PCIE_GEN="1:3")  # only a warning
    assert slurm.after_health_check() == ("idle", "none")

    node.gpus(PCIE_GEN="", LOST=2)
    state, reason = slurm.after_health_check()
    assert state == "drained"
    assert reason.startswith("rigscope: gpu_down: GPU 2")

    node.gpus(LOST="")
    assert slurm.after_health_check() == ("idle", "none")

    update("State=DRAIN", "Reason=new cables")
    for lost in ("2", ""):
        node.gpus(LOST=lost)
        assert slurm.after_health_check() == ("drained", "new cables")
    update("State=RESUME")


def test_acceptance_passes_one_healthy_node_and_fails_with_seven_of_eight_gpus(cluster):
    slurm, node = cluster
    env = {name: value for name, value in node.env.items() if name != "LD_LIBRARY_PATH"}
    env |= {"BURN_IN": "sleep 2", "WARMUP_SECONDS": "0", "LEAST_BYTES_PER_SECOND": "1"}

    status, output = slurm.run_job(ACCEPTANCE, env)
    assert status == 0, output
    assert "Step 2 of 2: rigscope watch" in output
    runs = [json.loads(path.read_text()) for path in node.folder.glob("data/runs/*/run.json")]
    assert [run["tags"]["slurm_job"] for run in runs] == ["1", "1"]

    node.gpus(GPUS=7)
    status, output = slurm.run_job(ACCEPTANCE, env)
    assert status == 1, output
    assert "gpus_missing" in output


def test_usage_agrees_with_slurms_job_times(cluster, tmp_path, fake_gpus):
    slurm, _ = cluster
    wanted = [usage.Job(usage.IDLE_ACCOUNT, 4, 6), usage.Job("vision", 2, 3)]

    with usage.watched(slurm, tmp_path, fake_gpus, interval=0.5, quick=True) as (exporter, server):
        jobs = {usage.submit(slurm, job): job for job in wanted}
        found = usage.outcomes(slurm, exporter, server, jobs)
        last_jobs = {
            sample.labels["gpu"]: (sample.labels["user"], sample.labels["slurm_job"])
            for sample in exporter.scrape().find("gpu_last_owner_info")
            if sample.labels["slurm_job"] in jobs  # other tests' jobs ran on this cluster too
        }

    idle_job, busy_job = (("root", job_id) for job_id in jobs)
    assert last_jobs == dict.fromkeys("0123", idle_job) | dict.fromkeys("45", busy_job)
    for job in wanted:
        # Slurm has whole seconds, and a busy machine starts the prolog and the epilog late.
        truth, held, *_ = found[job.account]
        assert job.gpus * job.seconds <= held == pytest.approx(truth, abs=job.gpus * 2.5)
    idle, busy = found[usage.IDLE_ACCOUNT], found["vision"]
    assert (idle.idle_gpu_seconds, busy.idle_gpu_seconds) == (pytest.approx(idle.gpu_seconds), 0)
    assert busy.joules / busy.gpu_seconds == pytest.approx(345, rel=0.1)  # 340 W and 350 W
