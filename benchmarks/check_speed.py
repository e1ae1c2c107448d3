"""How long `rigscope check` takes on 8 stand-in GPUs and 4 HCAs. Run it on a quiet machine.

python -m benchmarks.check_speed
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig import check
from tests.rig.fleet import stand_in_driver
from tests.rig.health_node import Node
from tests.rig.processes import free_port, rigscope

_REPEATS = 3


def _slowest_seconds(node: Node, status: int) -> float:
    seconds = []
    for _ in range(_REPEATS):
        started = time.monotonic()
        rigscope("check", env=node.env, status=status)
        seconds.append(time.monotonic() - started)
    return max(seconds)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        node = Node(folder, stand_in_driver(folder))
        node.set(web_listen_address=f"127.0.0.1:{free_port()}", data_dir=folder)
        node.gpus(GPUS=8)
        passed = [check("A healthy node, s", _slowest_seconds(node, 0), 3)]
        node.gpus(HANG=2)
        passed.append(check("With a GPU that hangs, s", _slowest_seconds(node, 1), 3))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
