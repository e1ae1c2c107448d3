"""Eight stand-in GPUs and eight stand-in HCAs whose values move, and the verdict on a target."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.rig import fakesys
from tests.rig.processes import REPOSITORY


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sysfs = fakesys.make(folder / "sys")
        build = ["bash", str(REPOSITORY / "tests/rig/fakenvml/build")]
        library = subprocess.check_output(build, env=os.environ | {"PYTHON": sys.executable})
        # Values must move as real ones do, or the cache of rendered text would flatter us.
        moving = {"FAKENVML_MOVING": "1", "FAKENVML_GPM": "all"}
        self.env = moving | {"LD_LIBRARY_PATH": library.decode().strip()}

    @contextmanager
    def traffic(self) -> Iterator[None]:
        stopping, start = threading.Event(), time.monotonic()

        def advance() -> None:
            while not stopping.wait(0.9):
                fakesys.advance(self.sysfs, time.monotonic() - start)

        thread = threading.Thread(target=advance)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()


def check(name: str, value: float, limit: float) -> bool:
    print(f"{name:42}{value:7.2f}  at most {limit:.2f}  {'ok' if value <= limit else 'MISSED'}")
    return value <= limit
