"""A real Slurm of one node with eight GPUs, on free loopback ports. It needs root."""

import os
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from scripts.get_servers import SLURM_ROOT, has_slurm
from tests.rig.processes import REPOSITORY, eventually, free_port, running, unavailable

_CONFIG = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
PluginDir={plugins}
PlugStackConfig={folder}/plugstack.conf
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
HealthCheckProgram={folder}/health-check
HealthCheckInterval=1
Prolog={folder}/allocation
Epilog={folder}/allocation
PrologFlags=Alloc
NodeName={node} NodeAddr=127.0.0.1 CPUs=8 RealMemory=2000 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# Runs the shipped program only on request, so that it takes no CPU from the rest of the test.
_HEALTH_CHECK = """#!/bin/sh
rm {folder}/wanted 2>/dev/null || exit 0
env {variables} {program} >>{folder}/health-check.log 2>&1
touch {folder}/done
"""
_ALLOCATION = """#!/bin/sh
exec env {variables} RIGSCOPE_PATH_ALLOCATIONS={folder}/allocations {program}
"""


class Slurm:
    def __init__(self, folder, node, env):
        self.folder, self.node, self.env = folder, node, env

    def call(self, *command, env=None):
        return subprocess.run(
            list(map(str, command)),
            env=os.environ | self.env | (env or {}),
            cwd=REPOSITORY,
            capture_output=True,
            text=True,
            check=False,
        )

    def state(self):
        """The node's state and reason. A star only means that slurmd has yet to answer a ping."""
        line = self.call("sinfo", "-h", "-o", "%T|%E").stdout.strip()
        state, _, reason = line.partition("|")
        return state.rstrip("*"), reason

    def after_health_check(self):
        """Lets slurmd run its HealthCheckProgram once."""
        (self.folder / "done").unlink(missing_ok=True)
        (self.folder / "wanted").touch()
        eventually((self.folder / "done").exists)
        return self.state()

    def submit(self, *arguments, env=None):
        """The job's id."""
        output = self.folder / "job-%j.out"
        queued = self.call("sbatch", "--parsable", "--nodes=1", "-o", output, *arguments, env=env)
        assert queued.returncode == 0, queued.stderr
        return queued.stdout.strip()

    def wait_for(self, job, seconds=180):
        """What Slurm says about the job once it has ended. Times are in seconds since 1970."""

        def ended():
            time.sleep(0.5)
            said = self.call("scontrol", "show", "job", job, env={"SLURM_TIME_FORMAT": "%s"}).stdout
            fields = dict(word.partition("=")[::2] for word in said.split())
            return fields if fields.get("JobState") in {"COMPLETED", "FAILED"} else None

        return eventually(ended, seconds)

    def run_job(self, script, env):
        """The job's exit status and its output."""
        job = self.submit(script, env=env)
        status = int(self.wait_for(job)["ExitCode"].partition(":")[0])
        return status, (self.folder / f"job-{job}.out").read_text()


@contextmanager
def real_slurm(folder, health_variables, paths):
    """`paths` go before Slurm's own in PATH and LD_LIBRARY_PATH."""
    node = socket.gethostname().partition(".")[0]
    if not has_slurm():
        unavailable("Slurm")
    # The daemons listen on the address of the machine's name.
    if os.geteuid() or not _is_loopback(node):
        pytest.skip("Slurm needs root, and a host name that resolves to 127.0.0.1")
    plugins = next(SLURM_ROOT.glob("usr/lib/*/slurm-wlm"))
    env = {
        "LD_LIBRARY_PATH": f"{paths['LD_LIBRARY_PATH']}:{plugins.parent}:{plugins}",
        "SLURM_CONF": str(folder / "slurm.conf"),
        "PATH": f"{paths['PATH']}:{SLURM_ROOT}/usr/bin:{os.environ['PATH']}",
    }
    _write_files(folder, node, plugins, env | health_variables)
    slurm = Slurm(folder, node, env)
    slurm.call(SLURM_ROOT / "usr/sbin/mungekey", "-c", "-k", folder / "munge.key")
    munge = [SLURM_ROOT / "usr/sbin/munged", "-F", "-f", f"--socket={folder}/munge.sock"]
    munge += [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as stack:
        stack.enter_context(running(munge, folder / "munged.log", env))
        eventually((folder / "munge.sock").exists)
        for name, *flags in (["slurmctld"], ["slurmd", "-d", folder / "slurmstepd"]):
            stack.enter_context(running([folder / name, "-D", *flags], folder / f"{name}.log", env))
        eventually(lambda: slurm.call("sinfo", "-h", "-o", "%T").stdout == "idle\n")
        try:
            yield slurm
        finally:
            slurm.call("scancel", "--user=root")


def _is_loopback(name):
    lines = map(str.split, Path("/etc/hosts").read_text().splitlines())
    return any(words[:1] == ["127.0.0.1"] and name in words for words in lines)


def _write_files(folder, node, plugins, variables):
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    for name in ("slurmctld", "slurmd", "slurmstepd"):  # each goes by its program's name
        program = next(SLURM_ROOT.glob(f"usr/sbin/{name}*"))
        (folder / name).symlink_to(program)
    for index in range(8):  # a GPU's file must be a character device
        (folder / f"gpu{index}").symlink_to(os.devnull)
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-7] Flags=nvidia_gpu_env\n")
    ports = free_port(), free_port()
    config = _CONFIG.format(node=node, ports=ports, folder=folder, plugins=plugins)
    (folder / "slurm.conf").write_text(config)
    words = shlex.join(f"{name}={value}" for name, value in variables.items())
    for name, text in (("health-check", _HEALTH_CHECK), ("allocation", _ALLOCATION)):
        program = REPOSITORY / f"deploy/slurm/{name}.sh"
        (folder / name).write_text(text.format(folder=folder, variables=words, program=program))
        (folder / name).chmod(0o755)
