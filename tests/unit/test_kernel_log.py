"""The kernel log: what counts as a fault, how the log is followed, and how long a fault stands."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.kernel_log import KernelLog
from rigscope_exporter.probes.kernel_log.records import EventFinder, parse_record
from tests.rig import fakesys, host_checks

node, watch = host_checks.node, host_checks.watch

GPU, NIC, AMD = "0000:18:00.0", "0000:19:00.0", "0000:c0:00.0"
XID = "NVRM: Xid (PCI:0000:18:00): "
OOM = "Out of memory: Killed process 6001 (python3) total-vm:9kB"
COMPROMISED = (
    f"mlx5_core {NIC}: poll_health:800:(pid 0): device's health compromised - reached miss"
)
AER = f"nvidia {GPU}: PCIe Bus Error: severity="
MCE = "mce: [Hardware Error]: "
# fmt: off
FAULTS = {
    f"{XID}119, pid=1, name=a, Timeout after 6s": ("xid", GPU, 119),
    "NVRM: Xid (0000:18:00): 48, old driver": ("xid", GPU, 48),
    "NVRM: Xid (PCI:0000:3B:00 GPU-I:02 GPU-CI:00): 94, pid='<unknown>'":
        ("xid", "0000:3b:00.0", 94),
    f"{XID}13, pid=7, name=Fatal, GPU has fallen off the bus": ("xid", GPU, 13),
    f"{XID}145, RLW_RXPIPE Nonfatal XC0 i0 Link 00": ("xid", GPU, 145),
    f"{XID}149, NETIR_LINK_EVT Fatal   XC0 i0 Link 00": ("xid_fatal", GPU, 149),
    f"NVRM: GPU {GPU}: GPU has fallen off the bus.": ("xid", GPU, 79),
    rf"NVRM: The NVIDIA GPU {GPU}\x0aNVRM: (PCI ID: 10de:26b5) installed in this system has"
    r"\x0aNVRM: fallen off the bus and is not responding": ("xid", GPU, 79),
    f"nvidia-nvswitch3: SXid (PCI:{GPU}): 20034, Fatal, Link 30": ("nvswitch_fatal", GPU, 20034),
    COMPROMISED: ("adapter_failed", NIC, None),
    f"mlx5_core {NIC}: mlx5_pcie_event:299:(pid 1): Detected insufficient power on the PCIe slot":
        ("adapter_low_power", NIC, None),
    f"amdgpu {AMD}: amdgpu: ring gfx_0.0.0 timeout, signaled seq=1": ("amdgpu_timeout", AMD, None),
    "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout": ("amdgpu_timeout", "", None),
    f"amdgpu {AMD}: amdgpu: {{1}}socket: 0, die: 0, 10 new uncorrectable hardware errors detected":
        ("amdgpu_uncorrected", AMD, None),
    f"{AER}Uncorrected (Fatal), type=Inaccessible": ("pcie_fatal", GPU, None),
    f"{AER}Uncorrectable (Non-Fatal), type=Transaction Layer": ("pcie_nonfatal", GPU, None),
    "EDAC MC2: 1 UE memory read error on CPU_SrcID#1": ("memory_uncorrected", "", 2),
    f"{MCE}CPU 3: Machine Check Exception: 5 Bank 4: b200000000070f0f": ("machine_check", "", None),
    OOM: ("out_of_memory", "", None),
}
HARMLESS = [
    "Memory cgroup out of memory: Killed process 6001 (python3)",
    f"amdgpu {AMD}: amdgpu: 0 uncorrectable hardware errors detected in umc block",
    f"amdgpu {AMD}: amdgpu: 2 uncorrectable hardware errors detected in total in umc block",
    f"amdgpu {AMD}: amdgpu: 7 correctable hardware errors detected in umc block",
    f"amdgpu {AMD}: amdgpu: ring gfx_0.0.0 timeout, but soft recovered",
    f"mlx5_core {NIC}: mlx5_cmd_out_err:803:(pid 1): ACCESS_REG(0x805) op_mod(0x1) failed",
    f"{AER}Correctable, type=Physical Layer",
    "EDAC MC0: 1 CE memory read error on CPU_SrcID#0",
    "EDAC MC0: 0 UE memory read error",
    f"{MCE}Machine check events logged",
    f"{MCE}CPU 0: Machine Check: 0 Bank 5: bea0000000000108",
    f'audit: type=1400 name="{XID}79, " comm="x"',
]
# fmt: on


def event_of(text, priority=3):
    return EventFinder().event_of(parse_record(f"{priority},1,5,-,caller=T1;{text}"))


def test_each_fault_is_named_and_nothing_else_is():
    assert {text: event_of(text) for text in FAULTS} == FAULTS
    assert [text for text in HARMLESS if event_of(text)] == []
    assert [text for text in FAULTS if event_of(text, priority=11)] == []


@given(st.sampled_from(list(FAULTS)), st.integers(0), st.text(), st.text())
def test_a_damaged_record_never_crashes_the_parser(text, cut, inserted, line):
    cut %= len(text)
    event = event_of(text[:cut] + inserted + text[cut:])

    assert event is None or set(event.pci_address) <= set("0123456789abcdef:.")
    assert parse_record(f" {line}") is None


@given(
    records=st.lists(
        st.tuples(st.sampled_from([0, 4, 7, 8, 30]), st.sampled_from([*FAULTS, *HARMLESS]))
    ),
    cuts=st.lists(st.integers(0, 2000)),
    newline=st.sampled_from(["\n", "\r\n", "\n SUBSYSTEM=pci\n"]),
)
def test_a_log_that_grows_in_any_pieces_counts_each_fault_once(tmp_path, records, cuts, newline):
    lines = [f"{priority},{n},{n}0000000,-;{text}" for n, (priority, text) in enumerate(records)]
    data, path = newline.join(lines).encode(), tmp_path / "growing"
    path.write_bytes(b"")
    log = KernelLog(ProbeSettings(kmsg=str(path), sysfs=str(tmp_path)))
    expected = {}
    for sequence, (priority, text) in enumerate(records):
        if priority < 8 and text in FAULTS:
            expected[FAULTS[text]] = (expected.get(FAULTS[text], (0,))[0] + 1, sequence)

    for end in [*sorted(cuts), len(data)]:
        with path.open("ab") as file:
            file.write(data[file.tell() : end])
        log.read_fast()
    log.close()

    found = {(e.kind, e.pci_address, e.code): (e.count, e.sequence) for e in log.log_events()}
    assert found == expected


def test_a_gpu_off_the_bus_counts_once_and_no_text_is_exported(node, watch):
    node.log(f"{XID}79, pid=1, name=secret, GPU has fallen off the bus.")
    node.log(f"NVRM: GPU {GPU}: GPU has fallen off the bus.")

    watcher = watch().read()

    assert watcher.samples("kernel_log_events_total") == {("xid", GPU, "79"): 1}
    assert "secret" not in str(watcher.snapshot)


def test_overwritten_records_do_not_stop_the_reading(node, watch, monkeypatch):
    node.log(OOM)
    answers, read = [BrokenPipeError()], os.read

    def read_after_a_loss(descriptor, size):
        if answers and os.path.samestat(os.fstat(descriptor), node.kmsg.stat()):
            raise answers.pop()
        return read(descriptor, size)

    monkeypatch.setattr(os, "read", read_after_a_loss)

    assert watch().problems() == {("host_out_of_memory", "node")}
    assert not answers


def test_a_rewritten_file_is_read_from_its_start(node, watch):
    node.log("a harmless line")
    watcher = watch().read()

    node.kmsg.write_text(f"\ufeff3,1,890000000,-;{OOM}")

    assert watcher.problems() == {("host_out_of_memory", "node")}


@pytest.mark.parametrize("constraint", ["MEMCG", "CPUSET", "MEMORY_POLICY"])
def test_a_jobs_own_memory_limit_is_no_fault_of_the_node(node, watch, constraint):
    node.log(f"oom-kill:constraint=CONSTRAINT_{constraint},nodemask=0,task=a,pid=6001", OOM)
    watcher = watch()
    assert watcher.problems() == set()

    node.log("oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),task=a,pid=6001", OOM)
    assert watcher.problems() == {("host_out_of_memory", "node")}


def test_warnings_end_with_time_and_critical_events_with_a_recovery_or_a_clear(node, watch):
    failed = {("hca_failed", NIC)}
    node.log(OOM, COMPROMISED)
    assert watch().problems() == failed | {("host_out_of_memory", "node")}

    node.set_uptime(30 * 86400)
    assert watch().problems() == failed
    node.log(f"mlx5_core {NIC}: mlx5_health_try_recover:353:(pid 9): health recovery succeeded")
    assert watch().problems() == set()
    node.log(COMPROMISED)
    assert watch().problems() == failed
    watch().read().monitor.clear("hca_failed")
    assert watch().problems() == set()


def test_an_excluded_adapter_is_not_judged(node, watch):
    fakesys.make(node.sysfs, hcas=2)
    node.log(COMPROMISED)
    node.pcie_errors(NIC, fatal=1)

    assert watch(hca_exclude="mlx5_0").problems() == set()
    assert watch(hca_exclude="mlx5_1").problems() == {("hca_failed", NIC), ("pcie_fatal", NIC)}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("nothing", "does not exist"), ("proc", "format"), ("fifo", "format"), ("dmesg", "`dmesg`")],
)
def test_an_unreadable_log_is_not_checked_and_no_fault(node, watch, name, cause):
    os.mkfifo(node.folder / "fifo")
    (node.folder / "dmesg").write_text(f"[  613.722985] {OOM}\n")

    watcher = watch(kmsg=str(node.folder / name)).read()

    (unchecked,) = (part for part in watcher.health.not_checked if part.check == "nvswitch_fatal")
    assert cause in unchecked.reason
    assert not unchecked.is_absent
    assert "nvswitch_fatal" not in watcher.health.passed
    assert (watcher.health.status, watcher.snapshot["kernel"].reason) == ("ok", "no_device")
