"""A whole stand-in node for the health checks, and the scenarios that can be played on it."""

import itertools
import os
import threading
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.rig import fakehost, fakesys
from tests.rig.exporter import write_scenario
from tests.rig.fakehost import UPTIME_SECONDS


class Scenario(NamedTuple):
    """`arrange` and `worsen` take the Node. `found` maps each check that fails to its components.

    Notices are in `found` too. A scenario with nothing in `found` must pass.
    """

    name: str
    found: dict[str, list[str]]
    arrange: Callable = lambda _: None
    worsen: Callable | None = None  # called with (node, 1), (node, 2), ... while it is played


def together(name, *scenarios):
    """One node with all these faults. They must not use the same key of the stand-in driver."""
    found = {}
    for scenario in scenarios:
        for code, components in scenario.found.items():
            found[code] = [*found.get(code, ()), *components]
    return Scenario(
        name,
        found,
        lambda node: [scenario.arrange(node) for scenario in scenarios],
        lambda node, step: [each.worsen(node, step) for each in scenarios if each.worsen],
    )


class Node:
    """A healthy server with four H100s and four InfiniBand ports. Its `env` points at it."""

    def __init__(self, folder, driver):
        self.folder, self.procfs, self.rootfs = folder, folder / "proc", folder / "root"
        self.kmsg, self._control = folder / "kmsg", folder / "fakenvml"
        self.sysfs = fakesys.make(folder / "sys", hcas=4)
        self.env = driver | {"FAKENVML_CONTROL": str(self._control)}
        self._driver, self._sequence = {}, itertools.count(100)
        self.host = fakehost.Host(folder)  # its mounts, error counters and AMD GPUs
        self.set(path_sysfs=self.sysfs, path_procfs=self.procfs, path_rootfs=self.rootfs)
        self.set(path_kmsg=self.kmsg, health_path=folder / "events")
        fakesys.quiet(self.sysfs)
        self.gpus(MODEL="H100", GPUS=4)

    def set(self, **settings):
        """Settings of the exporter, such as expect_gpus=8."""
        self.env |= {f"RIGSCOPE_{name.upper()}": str(value) for name, value in settings.items()}

    def gpus(self, **keys):
        """Changes keys of the stand-in driver, and keeps the others."""
        self._driver |= keys
        write_scenario(self._control, self._driver)

    def port(self, index, **files):
        """Changes a port's files. A name that the port itself lacks is a counter's."""
        for name, value in files.items():
            folder = "counters/" if name in fakesys.counters(0) else ""
            folder = "hw_counters/" if name in fakesys.HW_COUNTERS else folder
            fakesys.write(self.sysfs, index, folder + name, value)

    def log(self, text, age_seconds=60):
        """Adds a record to the kernel log."""
        microseconds = (UPTIME_SECONDS - age_seconds) * 10**6
        with self.kmsg.open("a") as file:
            file.write(f"4,{next(self._sequence)},{microseconds},-;{text}\n")

    def boot(self, boot_id):
        fakesys.put(self.procfs / "sys/kernel/random/boot_id", boot_id)
        fakesys.put(self.procfs / "uptime", f"{UPTIME_SECONDS}.00 882.00")

    def machine(self, kind):
        """Makes it a server, a desktop, a laptop or a vm."""
        fakehost.machine(self.sysfs, self.procfs, kind)

    def enter(self, patch):
        """Makes it the node of this process and its children, until the MonkeyPatch is undone."""
        patch.setattr(os, "statvfs", fakehost.statvfs)
        patch.syspath_prepend(Path(__file__).with_name("fake_statvfs"))
        for name, value in self.env.items():
            patch.setenv(name, value)

    @contextmanager
    def playing(self, scenario):
        """Start the exporter or the command inside this block, with `env`."""
        scenario.arrange(self)
        stopping = threading.Event()

        def worsen():
            for step in itertools.count(1):
                if not scenario.worsen or stopping.wait(0.01):
                    return
                scenario.worsen(self, step)

        thread = threading.Thread(target=worsen)
        thread.start()
        try:
            yield self
        finally:
            stopping.set()
            thread.join()
