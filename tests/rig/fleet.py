"""Three real exporters on stand-in hardware, and a real Prometheus that scrapes them."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

from tests.rig import fakesys
from tests.rig.exporter import Exporter, write_scenario
from tests.rig.processes import REPOSITORY, records_of
from tests.rig.servers import real_prometheus


def stand_in_driver(folder):
    """The variable that gives a process stand-in GPUs."""
    env = os.environ | {"PYTHON": sys.executable, "TMPDIR": str(folder)}
    library = subprocess.check_output(["bash", REPOSITORY / "tests/rig/fakenvml/build"], env=env)
    return {"LD_LIBRARY_PATH": library.decode().strip()}


@contextmanager
def traffic(*trees):
    """Keeps the adapters' counters moving."""
    stopping, start = threading.Event(), time.monotonic()

    def advance():
        while not stopping.wait(0.9):
            for tree in trees:
                fakesys.advance(tree, time.monotonic() - start)

    thread = threading.Thread(target=advance)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


class Node(Exporter):
    def __init__(self, folder, name, driver, devices):
        (home := folder / name).mkdir(parents=True)
        self.name, self.sysfs = name, fakesys.make(home / "sys", hcas=devices)
        self.data_dir = folder / "data"
        self._usual = {"GPUS": devices, "MOVING": 1, "GPM": "all"}
        self._runs_control = home / "fakenvml-runs"
        self._allocations = home / "allocations"
        self._allocations.mkdir()
        declared = [f"--expect.gpus={devices}", "--expect.hca-rate-gbps=400"] if devices else []
        env = driver | {"RIGSCOPE_DATA_DIR": str(home)}
        paths = (f"--path.sysfs={self.sysfs}", f"--path.allocations={self._allocations}")
        super().__init__(home, *paths, f"--hostname={name}", *declared, env=env, interval=1)
        self.gpus()

    def gpus(self, **scenario):
        super().gpus(**self._usual | {"PIDS": f"all:{os.getpid()}"} | scenario)
        # To a run, the process that stands for the GPUs' owner would be a foreign process.
        write_scenario(self._runs_control, self._usual | scenario)

    def allocate(self, name, gpus, **owner):
        """As a scheduler would, gives GPUs to a job."""
        draft = self._allocations / name
        draft.write_text(json.dumps({"gpus": list(map(str, gpus))} | owner))
        draft.replace(draft.with_suffix(".json"))

    def run(self, command, *arguments, env=None, status=0):
        """A real run that sees this node's stand-ins, and is pushed to its exporter."""
        own = (f"--hostname={self.name}", f"--push={self.url}", f"--data-dir={self.data_dir}")
        if command != "analyze":
            own += (f"--path.sysfs={self.sysfs}",)
        env = self.env | {"FAKENVML_CONTROL": str(self._runs_control)} | (env or {})
        return records_of(command, *own, *arguments, env=env, status=status)


def give_out_gpus(node):
    """GPUs 0 and 1 work, 2 and 3 are held but idle, 4 and 5 work for a pod, and 6 is free.

    GPU 7 is split by MIG, and another pod has one of its instances.
    """
    node.gpus(UTIL="2:0,3:0,6:0", MIG=7, PIDS="", MOVING=0)
    node.allocate("a", [0, 1], user="alice", account="vision", slurm_job="4711")
    node.allocate("b", [2, 3], user="bob", account="speech", slurm_job="4712")
    node.allocate("c", [4, 5], workload_namespace="chat", workload_pod_name="vllm-0")
    node.allocate("d", ["nvidia7/gi2"], workload_namespace="notebooks", workload_pod_name="lab-3")


@contextmanager
def fleet(folder, prefix, **how):
    """Two GPU nodes and a laptop, and their Prometheus."""
    driver = stand_in_driver(folder)
    shapes = {"gpu-1": 8, "gpu-2": 8, "laptop": 0}
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(Node(folder, f"{prefix}-{name}", driver, n))
            for name, n in shapes.items()
        ]
        stack.enter_context(traffic(*(node.sysfs for node in nodes)))
        yield (
            nodes,
            stack.enter_context(real_prometheus(folder, *(node.address for node in nodes), **how)),
        )
