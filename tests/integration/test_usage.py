"""The Slurm script and the GPUs' processes, as a real exporter sees them."""

import getpass
import os
import subprocess

from tests.rig.processes import REPOSITORY


def run_hook(context, folder, job, **variables):
    env = {"SLURM_SCRIPT_CONTEXT": f"{context}_slurmd", "RIGSCOPE_PATH_ALLOCATIONS": str(folder)}
    script = REPOSITORY / "deploy/slurm/allocation.sh"
    subprocess.run([script], env=env | {"SLURM_JOB_ID": job} | variables, check=True)


def test_owners_come_from_the_prolog_or_else_from_processes(start_exporter, tmp_path):
    folder, account = tmp_path / "allocations", 'a "b", \\c'
    exporter = start_exporter(f"--path.allocations={folder}", MIG=2, PIDS=f"0:{os.getpid()}")
    first = exporter.until(lambda scrape: scrape.find("gpu_mig_info", mig_instance="9"))
    instance = first.find("gpu_mig_info", mig_instance="9")[0].labels["mig_uuid"]
    ann = {"SLURM_JOB_USER": "ann", "SLURM_JOB_ACCOUNT": account}

    run_hook("prolog", folder, "1", SLURM_JOB_GPUS="4", CUDA_VISIBLE_DEVICES=instance, **ann)
    run_hook("prolog", folder, "2", SLURM_JOB_USER="no-gpus")
    for context in ("prolog", "epilog", "epilog"):
        run_hook(context, folder, "3", SLURM_JOB_USER="bob", SLURM_JOB_GPUS="5,6")
    run_hook("prolog", "/proc/none", "4", SLURM_JOB_GPUS="7")  # a failure must not drain the node

    users = {getpass.getuser(), "ann", "bob"}
    scrape = exporter.until(lambda s: s.by("user", "usage_gpu_seconds_total").keys() == users)
    labels = ("gpu", "mig_instance", "user", "account", "slurm_job")
    assert [tuple(map(s.labels.get, labels)) for s in scrape.find("gpu_allocation_info")] == [
        ("0", "", getpass.getuser(), "", ""),
        ("2", "9", "ann", account, "1"),
    ]
    assert scrape.by("gpu", "gpu_last_owner_info", user="bob") == {"5": 1, "6": 1}
    assert scrape.value("allocation_files_unreadable") == 0

    for file in folder.iterdir():
        os.utime(file, (0, 0))
    for context in ("prolog", "epilog"):
        run_hook(context, folder, "5", SLURM_JOB_GPUS="7")
    assert sorted(file.name for file in folder.iterdir()) == ["slurm-1.json", "slurm-5.json"]
