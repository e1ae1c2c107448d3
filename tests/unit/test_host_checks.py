"""Filesystems, the error counters of memory and PCIe, and the host's sensors."""

import errno
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.common.waits import Waits
from rigscope_exporter.probes.filesystems.mounts import parse_mountinfo, parse_mounts
from tests.rig import fakehost, host_checks
from tests.rig.fakesys import link, put
from tests.rig.processes import eventually

node, watch = host_checks.node, host_checks.watch

PORT = "0000:00:01.0"
FULL, NEARLY, READ_ONLY, HUNG = (
    f"filesystem_{name}" for name in ("full", "nearly_full", "read_only", "hung")
)


def test_filesystems_are_judged_only_where_jobs_write(node, watch):
    mounts = {
        "/healthy": ({}, None),
        "/my scratch": ({"free_gib": 0.5}, FULL),
        "/no-inodes": ({"inodes": 10**6, "free_inodes": 0}, FULL),
        "/few-inodes": ({"inodes": 10**6, "free_inodes": 40_000}, NEARLY),
        "/low": ({"free_gib": 30}, NEARLY),
        "/huge": ({"size_gib": 100_000, "free_gib": 900}, None),
        "/small": ({"size_gib": 1, "free_gib": 0.5}, None),
        "/shared": ({"fstype": "nfs4", "free_gib": 0}, NEARLY),
        "/dev/shm": ({"fstype": "tmpfs", "free_gib": 0}, NEARLY),
        "/boot": ({"free_gib": 0}, None),
        "/image": ({"fstype": "squashfs", "options": "ro", "free_gib": 0}, None),
        "/on-purpose": ({"flags": "ro", "options": "ro,errors=remount-ro", "free_gib": 0}, None),
        "/remounted": ({"options": "ro,errors=remount-ro"}, READ_ONLY),
        "/newer-ext4": ({"options": "rw,emergency_ro"}, READ_ONLY),
        "/stale": ({"fstype": "nfs", "errno": errno.ESTALE}, HUNG),
        "/private": ({"errno": errno.EACCES}, None),
    }
    for path, (how, _) in mounts.items():
        node.mount(path, **how)

    watcher = watch()

    assert watcher.problems() == {(check, path) for path, (_, check) in mounts.items() if check}
    assert [part.component for part in watcher.health.not_checked if part.component] == ["/private"]
    assert watcher.samples("host_filesystem_available_bytes")["/low",] == 30 * fakehost.GIB
    node.set_usage("/my scratch")
    assert (FULL, "/my scratch") not in watcher.problems()


def test_our_sandbox_changes_nothing_and_no_other_filesystem_is_read_in_a_mounts_place(node, watch):
    node.mount("/data", free_gib=0)
    node.mount("/mounted-later", free_gib=0)
    own = (
        f"1 0 259:1 / {node.rootfs} ro - ext4 /dev/a rw",
        f"2 1 8:21 / {node.rootfs}/data ro - ext4 /dev/b rw",
    )
    put(node.procfs / "self/mountinfo", "\n".join(own))

    assert watch().problems() == {(FULL, "/data")}


def test_the_older_mount_table_is_read_if_there_is_no_other(node, watch):
    (node.procfs / "1/mountinfo").unlink()
    rows = (
        "/dev/a / ext4 ro 0 0",
        "/dev/b /b ext4 ro,errors=remount-ro 0 0",
        "/dev/c /c xfs ro 0 0",
    )
    put(node.procfs / "1/mounts", "\n".join(rows))

    assert watch().problems() == {(READ_ONLY, "/"), (READ_ONLY, "/b")}


def test_a_hung_mount_takes_one_thread_hides_nothing_and_recovers(node, watch):
    node.mount("/hung", "nfs4", hangs=True)
    node.mount("/full", free_gib=0)
    fifo = node.rootfs / "hung/.usage"
    writer = os.open(fifo, os.O_RDWR)
    watcher = watch(waits=Waits(check_answer_seconds=0.05))
    both = {(HUNG, "/hung"), (FULL, "/full")}

    def waiting():
        return [thread for thread in threading.enumerate() if thread.name == "statfs"]

    eventually(lambda: watcher.problems() == both)
    assert [watcher.problems() for _ in range(5)] == [both] * 5
    eventually(lambda: len(waiting()) == 1)
    node.set_usage("/hung")
    os.close(writer)
    eventually(lambda: watcher.problems() == {(FULL, "/full")})


def test_series_stay_bounded_with_hundreds_of_mounts(node, watch):
    node.mount("/var/lib/kubelet")
    node.mount("/home", "autofs")
    for n in range(100):
        node.mount(f"/var/lib/kubelet/pods/{n:036x}/volumes/pv", "xfs")
        node.mount(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{n}/rootfs", "overlay")
        node.mount(f"/home/user{n}", "nfs4")
    assert ("/var/lib/kubelet",) in watch().read().samples("host_filesystem_up")
    assert len(watch().read().samples("host_filesystem_info")) <= 3

    for n in range(100):
        node.mount(f"/tank/{n}", "zfs")
    watcher = watch().read()
    assert len(watcher.samples("host_filesystem_info")) == 64
    assert "other filesystems" in {part.component for part in watcher.health.not_checked}


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1), st.text())
def test_any_mount_point_is_read_back_and_no_table_crashes_the_parsers(path, noise):
    escaped = "".join(f"\\{ord(c):03o}" if c in " \t\n\\" else c for c in f"/{path}")

    (mount,) = parse_mountinfo(f"36 35 98:0 / {escaped} rw master:1 - ext3 /dev/root ro\n")

    assert (mount.mountpoint, mount.refuses_writes) == (f"/{path}", True)
    assert len(parse_mountinfo(noise) + parse_mounts(noise)) <= 2 * len(noise.split("\n"))


def test_old_correctable_errors_pass_and_a_burst_warns_for_a_while(node, watch):
    node.set_uptime(30 * 86400)
    node.memory_errors(corrected=500)
    node.pcie_errors(PORT)
    node.pcie_errors("0000:00:02.0", correctable=9000, nonfatal=2)
    watcher = watch()
    assert watcher.problems() == set()

    node.memory_errors(corrected=520)
    node.pcie_errors(PORT, correctable=100)
    assert watcher.problems() == {("host_memory_corrected", "mc0"), ("pcie_errors", PORT)}
    assert watcher.samples("host_memory_errors_total")["mc0", "corrected"] == 520
    assert watcher.samples("host_pcie_errors_total")[PORT, "correctable"] == 100
    watcher.seconds += 900
    assert watcher.problems() == set()


@pytest.mark.parametrize(
    ("check", "component", "text"),
    [
        ("host_memory_uncorrected", "memory", "EDAC MC0: 1 UE memory read error"),
        ("pcie_fatal", PORT, f"pcieport {PORT}: PCIe Bus Error: severity=Uncorrected (Fatal), a"),
    ],
)
def test_a_counted_and_logged_error_is_one_problem_until_cleared(
    node, watch, check, component, text
):
    def count(errors):
        if check == "pcie_fatal":
            node.pcie_errors(PORT, fatal=errors)
        else:
            node.memory_errors(uncorrected=errors)

    count(1)
    node.log(text)
    assert [(p.check, p.component) for p in watch().read().health.problems] == [(check, component)]

    watch().read().monitor.clear(check)
    assert watch().problems() == set()
    count(2)
    assert watch().problems() == {(check, component)}


def test_pressure_and_temperatures_are_exported_but_not_during_a_run(node, watch):
    put(node.procfs / "pressure/io", "some avg10=0.1 total=2500000\nfull avg10=0.00 total=500000")
    chips = [
        {"name": "coretemp", "temp1_label": "Package id 0", "temp1_input": 61000},
        {"name": "coretemp", "temp2_label": "Core 0", "temp2_input": 58000},
        {"name": "nvme", "temp1_input": -5500, "temp2_input": 0, "temp3_input": "N/A"},
        {"name": "amdgpu", "temp1_input": 40000},
    ]
    for number, files in enumerate(chips):
        fakehost.fill(node.sysfs / f"class/hwmon/hwmon{number}", files)
    link(node.sysfs / "class/hwmon/hwmon2/device", node.sysfs / "devices/nvme0")

    full, brief = watch().read(), watch(brief=True).read()

    stalls, temperatures = "host_pressure_stalled_seconds_total", "host_temperature_celsius"
    assert full.samples(stalls) == {("io", "some"): 2.5, ("io", "full"): 0.5}
    assert full.samples(temperatures) == {
        ("coretemp", "hwmon0", "Package id 0"): 61,
        ("nvme", "nvme0", "temp1"): -5.5,
    }
    assert brief.samples(stalls) == brief.samples(temperatures) == {}
