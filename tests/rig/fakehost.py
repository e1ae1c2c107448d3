"""A stand-in host, so that no test depends on this machine's log, mounts or sensors.

It has been up for 900 s, has an empty kernel log, and has nothing wrong with it.
"""

import json
import os
import struct
import time
from pathlib import Path

from tests.rig.fakesys import add_pci_device, link, put

UPTIME_SECONDS = 900
GIB = 2**30

_MACHINES = {  # vendor, product, DMI's chassis type
    "server": ("Supermicro", "SYS-821GE-TNHR", 23),
    "desktop": ("ASUS", "System Product Name", 3),
    "laptop": ("LENOVO", "82JQ", 10),
    "vm": ("Amazon EC2", "g4dn.xlarge", 1),
}
_MEMORY_GIB = {
    "MemTotal": 64,
    "MemFree": 48,
    "MemAvailable": 56,
    "Cached": 8,
    "Active": 8,
    "Inactive": 4,
    **dict.fromkeys(("Buffers", "Shmem", "SReclaimable", "Slab", "SwapTotal", "SwapFree"), 0),
}
_MI300X = {
    "device": "0x74a1",
    "product_name": "AMD Instinct MI300X OAM",
    "gpu_busy_percent": 0,
    "mem_info_vram_total": 192 * GIB,
    "mem_info_vram_used": GIB,
    "hwmon/hwmon0/name": "amdgpu",
    "hwmon/hwmon0/temp2_label": "junction",
    "hwmon/hwmon0/temp2_input": 45000,
    "hwmon/hwmon0/power1_input": 140_000_000,
    "power/runtime_status": "active",
    "ras/umc_err_count": "ue: 0\nce: 3",
    "ras/gfx_err_count": "ue: 0\nce: 0",
    "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R",
}
_real_statvfs = os.statvfs


def fill(folder, files):
    for name, value in files.items():
        if value is not None:
            put(Path(folder, name), value)


def machine(sysfs, procfs, kind="server"):
    """Writes the DMI data and a small procfs of a server, a desktop, a laptop or a vm."""
    names = ("sys_vendor", "product_name", "chassis_type")
    fill(Path(sysfs, "class/dmi/id"), dict(zip(names, _MACHINES[kind], strict=True)))
    flags = "fpu avx2 hypervisor" if kind == "vm" else "fpu avx2"
    times = "900 0 900 88200 0 0 0 0 0 0"
    files = {
        "cpuinfo": f"processor\t: 0\nmodel name\t: Fake CPU\nflags\t\t: {flags}\n",
        "meminfo": "\n".join(f"{name}: {gib << 20} kB" for name, gib in _MEMORY_GIB.items()),
        "stat": f"cpu  {times}\ncpu0 {times}\nbtime {int(time.time()) - UPTIME_SECONDS}",
        "uptime": f"{UPTIME_SECONDS}.00 882.00",
        "sys/kernel/random/boot_id": "11111111-2222-4333-8444-555555555555",
        "loadavg": "0.10 0.10 0.10 1/200 4000",
        "vmstat": "pswpin 0\npswpout 0",
        "diskstats": "259 0 nvme0n1 1 0 8 0 1 0 8 0 0 0 0",
        "1/net/dev": "Inter-|\n face |\n  eth0:" + " 0" * 16,
        # Read-only on purpose, so that the free space of the real disk is never judged.
        "1/mountinfo": "20 1 259:1 / / ro,relatime - ext4 /dev/nvme0n1p1 ro",
    }
    fill(procfs, files)


def statvfs(path):
    """Stands in for os.statvfs. A folder's file `.usage` gives its answer, or hangs if a FIFO."""
    try:
        answer = json.loads(Path(path, ".usage").read_text() or "{}")
    except FileNotFoundError:
        return _real_statvfs(path)
    if "errno" in answer:
        raise OSError(answer["errno"], os.strerror(answer["errno"]))
    blocks, free = (int(answer.get(name, 0) * GIB / 4096) for name in ("size_gib", "free_gib"))
    inodes, free_inodes = answer.get("inodes", 0), answer.get("free_inodes", 0)
    return os.statvfs_result(
        (4096, 4096, blocks, free, free, inodes, free_inodes, free_inodes, 0, 255)
    )


def status_table(bits, hotspot=60, busy=100):
    """gpu_metrics 1.3, as a Radeon or an MI200 writes it."""
    table = bytearray(b"\xff" * 120)
    struct.pack_into("<HBB3H", table, 0, 120, 1, 3, 50, hotspot, 55)
    struct.pack_into("<H", table, 16, busy)
    struct.pack_into("<Q", table, 112, bits)
    return bytes(table)


class Host:
    def __init__(self, folder, sysfs=None, procfs=None, kmsg=None):
        """Paths that are given belong to a node that exists already."""
        self.folder = Path(folder)
        self.sysfs = Path(sysfs or self.folder / "sys")
        self.procfs = Path(procfs or self.folder / "proc")
        self.kmsg = Path(kmsg or self.folder / "kmsg")
        self.rootfs = self.folder / "root"
        self.rootfs.mkdir(parents=True, exist_ok=True)
        if not procfs:
            machine(self.sysfs, self.procfs)
        self.kmsg.touch()

    @property
    def paths(self):
        """By the names that ProbeSettings and the flags --path.* share."""
        return {name: str(getattr(self, name)) for name in ("sysfs", "procfs", "rootfs", "kmsg")}

    def log(self, *texts, seconds=UPTIME_SECONDS - 60, priority=3):
        first = self.kmsg.read_bytes().count(b"\n") + 1
        with self.kmsg.open("a") as file:
            for sequence, text in enumerate(texts, first):
                file.write(f"{priority},{sequence},{seconds * 10**6},-;{text}\n")

    def set_uptime(self, seconds):
        put(self.procfs / "uptime", f"{seconds}.00 0.00")

    def mount(self, path, fstype="ext4", flags="rw", options="rw", **usage):
        """`flags` belong to the mount, and `options` to the filesystem. `usage` is statvfs's."""
        table = self.procfs / "1/mountinfo"
        number = table.read_text().count("\n") + 20
        source = f"server:/{number}" if fstype.startswith("nfs") else f"/dev/disk{number}"
        escaped = path.replace(" ", r"\040")
        with table.open("a") as file:
            file.write(
                f"{number} 20 8:{number} / {escaped} {flags} - {fstype} {source} {options}\n"
            )
        self.set_usage(path, **usage)

    def set_usage(self, path, *, hangs=False, **usage):
        file = self.rootfs / path.lstrip("/") / ".usage"
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(".draft")
        if hangs:
            os.mkfifo(draft)
        else:
            draft.write_text(json.dumps({"size_gib": 1000, "free_gib": 500} | usage))
        draft.replace(file)

    def memory_errors(self, controller=0, corrected=0, uncorrected=0):
        counts = {"ce_count": corrected, "ue_count": uncorrected}
        fill(self.sysfs / f"devices/system/edac/mc/mc{controller}", counts)

    def pcie_errors(self, address, correctable=0, nonfatal=0, fatal=0):
        folder = self.sysfs / "bus/pci/devices" / address
        if not folder.exists():
            add_pci_device(self.sysfs, address, "0x8086", "0x060400")
        files = {
            "aer_dev_correctable": f"RxErr {correctable}\nBadTLP 0\nTOTAL_ERR_COR {correctable}",
            "aer_dev_nonfatal": f"Undefined 0\nCmpltTO {nonfatal}\nTOTAL_ERR_NONFATAL {nonfatal}",
            "aer_dev_fatal": f"Undefined 0\nDLP {fatal}\nTOTAL_ERR_FATAL {fatal}",
        }
        fill(folder, files)

    def amd_gpu(self, index=0, files=None):
        """A healthy MI300X at 0000:c{index}:00.0. In `files`, None leaves a file out."""
        folder = add_pci_device(self.sysfs, f"0000:c{index}:00.0", "0x1002", "0x120000")
        fill(folder, _MI300X | {"unique_id": f"fa4e{index:012x}"} | (files or {}))
        link(self.sysfs / f"class/drm/card{index}/device", folder)
        return folder
