"""With this folder on PYTHONPATH, each rank is a node of its own, and FAULTY_RANK has faults."""
# ruff: noqa: INP001 - Python imports it by this name, from PYTHONPATH

import os
import sys

rank = os.environ.get("RANK", "0")
os.environ["RIGSCOPE_HOSTNAME"] = f"node{rank}"
if rank == os.environ.get("FAULTY_RANK"):
    os.environ["RIGSCOPE_EXPECT_HCA_PORTS"] = "99"
    if "rigscope.workloads.burn.worker" in sys.orig_argv:
        from rigscope.workloads.burn import device
        from tests.rig.burn import FlipsOneBit

        device.Operations = lambda: FlipsOneBit("multiply", call=3, pause_seconds=0.2)
