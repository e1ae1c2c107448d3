"""A whole stand-in node for the health checks, and the scenarios that can be played on it."""

import itertools
import threading
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from tests.rig import fakesys
from tests.rig.exporter import write_scenario

UPTIME_SECONDS = 900
_MACHINES = {  # vendor, product, DMI chassis type
    "server": ("Supermicro", "SYS-821GE-TNHR", 23),
    "desktop": ("ASUS", "System Product Name", 3),
    "laptop": ("LENOVO", "82JQ", 10),
    "vm": ("Amazon EC2", "g4dn.xlarge", 1),
}
_MEMORY_GIBIBYTES = {"MemTotal": 64, "MemFree": 48, "MemAvailable": 56, "Cached": 8, "Active": 8}
_MEMORY_ZEROS = ("Buffers", "Shmem", "Inactive", "SReclaimable", "Slab", "SwapTotal", "SwapFree")


class Scenario(NamedTuple):
    """`arrange` and `worsen` take the Node. `found` maps each check that fails to its components.

    Notices are in `found` too. A scenario with nothing in `found` must pass.
    """

    name: str
    found: dict[str, list[str]]
    arrange: Callable = lambda _: None
    worsen: Callable | None = None  # called with (node, 1), (node, 2), ... while it is played


class Node:
    """A healthy server with four H100s and four InfiniBand ports. Its `env` points at it."""

    def __init__(self, folder, driver):
        self.folder, self.procfs, self.rootfs = folder, folder / "proc", folder / "root"
        self.kmsg, self._control = folder / "kmsg", folder / "fakenvml"
        self.sysfs = fakesys.make(folder / "sys", hcas=4)
        self.env = driver | {"FAKENVML_CONTROL": str(self._control)}
        self._driver, self._sequence = {}, itertools.count(100)
        self.rootfs.mkdir()
        self.kmsg.write_text("")
        self.set(path_sysfs=self.sysfs, path_procfs=self.procfs, path_rootfs=self.rootfs)
        self.set(path_kmsg=self.kmsg, health_path=folder / "events")
        fakesys.quiet(self.sysfs)
        self.gpus(MODEL="H100", GPUS=4)
        self.machine("server")
        self.boot("boot-1")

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
        names = ("sys_vendor", "product_name", "chassis_type")
        fakesys.fill(self.sysfs / "class/dmi/id", dict(zip(names, _MACHINES[kind], strict=True)))
        flags = "fpu avx2 hypervisor" if kind == "vm" else "fpu avx2"
        memory = _MEMORY_GIBIBYTES | dict.fromkeys(_MEMORY_ZEROS, 0)
        times = "900 0 900 88200 0 0 0 0 0 0"
        files = {
            "cpuinfo": f"processor\t: 0\nmodel name\t: Fake CPU\nflags\t\t: {flags}\n",
            "meminfo": "\n".join(f"{key}: {size << 20} kB" for key, size in memory.items()),
            "stat": f"cpu  {times}\ncpu0 {times}\nbtime 1700000000",
            "vmstat": "pswpin 0\npswpout 0",
            "diskstats": "259 0 nvme0n1 1 0 8 0 1 0 8 0 0 0 0",
            "filesystems": "\text4",
            "1/net/dev": "Inter-|\n face |\n  eth0:" + " 0" * 16,
        }
        fakesys.fill(self.procfs, files)
        for name in ("mounts", "self/mounts", "1/mounts", "1/mountinfo"):
            (self.procfs / name).parent.mkdir(exist_ok=True)
            (self.procfs / name).touch()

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
