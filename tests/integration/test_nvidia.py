"""NVIDIA GPUs, through the real pynvml, against the values in the stand-in's README."""

import os
import pwd
import time

import pytest

from rigscope_exporter.probes.gpu.owners import MAX_OWNERS
from tests.integration.test_hardware import all_up
from tests.rig import exporter_thread, fakesys
from tests.rig.exporter import IMPATIENT
from tests.rig.processes import eventually

start_exporter = exporter_thread.start_exporter

CONTAINER = "0123456789ab" + "c" * 52
POD = "11111111-2222-3333-4444-555555555555"

GPU_3 = [
    ("gpu_memory_activity_ratio", {}, 0.23),
    ("gpu_memory_temperature_celsius", {}, 73),
    ("gpu_slowdown_temperature_celsius", {}, 89),
    ("gpu_power_limit_watts", {}, 700),
    ("gpu_power_peak_watts", {}, 330),
    ("gpu_energy_integrated", {}, 0),
    ("gpu_clock_hertz", {"clock": "memory"}, 2619e6),
    ("gpu_clock_max_hertz", {"clock": "sm"}, 1980e6),
    ("gpu_fan_speed_ratio", {}, None),
    ("gpu_performance_state", {}, 0),
    ("gpu_throttled_seconds_total", {"reason": "sw_power_cap"}, 4),
    ("gpu_ecc_errors_total", {"type": "corrected"}, 3),
    ("gpu_ecc_errors_total", {"type": "uncorrected"}, 0),
    ("gpu_ecc_lifetime_errors_total", {"type": "corrected"}, 103),
    ("gpu_remapped_rows", {"type": "corrected"}, 3),
    ("gpu_pcie_generation", {}, 5),
    ("gpu_pcie_width", {}, 16),
    ("gpu_pcie_replays_total", {}, 3),
    ("gpu_nvlink_errors_total", {"type": "replay"}, 3),
    ("gpu_encoder_utilization_ratio", {}, 0.08),
    ("gpu_decoder_utilization_ratio", {}, 0.13),
    ("gpu_sm_active_ratio", {}, None),
    ("gpu_mig_enabled", {}, 0),
]


def test_a_healthy_gpu(start_exporter):
    before = time.monotonic()
    scrape = start_exporter(UTIL="0:0").until(all_up)

    assert [(n, labels, scrape.value(n, gpu="3", **labels)) for n, labels, _ in GPU_3] == GPU_3
    assert {sample.value for sample in scrape.find("gpu_throttled")} == {0}  # idle GPU 0 too
    assert scrape.by("link", "gpu_nvlink_up", gpu="3") == {str(link): 1 for link in range(18)}
    rates = {"nvlink_transmit": 18 * 4000, "nvlink_receive": 18 * 8000, "pcie_receive": 800_000}
    for name, kibibytes in rates.items():
        seconds = scrape.value(f"gpu_{name}_bytes_total", gpu="3") / 1024 / kibibytes
        assert before < seconds < time.monotonic()


def test_each_fault_shows_on_its_own_gpu(start_exporter):
    faults = {
        "THERMAL": 1,
        "ECC_DBE": "2:5",
        "REMAP_PENDING": 3,
        "PCIE_X8": 4,
        "NVLINK_DOWN": "5:17",
    }
    exporter = start_exporter(FAN="6:110", **faults)

    def where(scrape, name, value, **labels):
        return [s.labels["gpu"] for s in scrape.find(name, **labels) if s.value == value]

    scrape = exporter.until(
        lambda s: all_up(s) and s.value("gpu_throttled_seconds_total", gpu="1", reason="thermal")
    )

    throttled = {
        (s.labels["gpu"], s.labels["reason"]) for s in scrape.find("gpu_throttled") if s.value
    }
    assert throttled == {("1", "hw_slowdown"), ("1", "sw_thermal"), ("1", "hw_thermal")}
    assert where(scrape, "gpu_ecc_errors_total", 5, type="uncorrected") == ["2"]
    assert where(scrape, "gpu_remap_pending", 1) == where(scrape, "gpu_recovery_action", 1) == ["3"]
    assert where(scrape, "gpu_pcie_width", 8) == ["4"]
    assert where(scrape, "gpu_pcie_max_width", 8) == []
    assert (
        where(scrape, "gpu_nvlink_up", 0) == where(scrape, "gpu_nvlink_up", 0, link="17") == ["5"]
    )
    assert scrape.by("gpu", "gpu_fan_speed_ratio") == {"6": 1.1}


@pytest.mark.parametrize("fault", ["LOST", "HANG"])
def test_xids_are_counted_and_outlive_the_gpu(start_exporter, fault):
    exporter = start_exporter(waits=IMPATIENT)
    exporter.until(all_up)
    before = time.time()

    exporter.gpus(XID="3:79,1:13,1:13,1:7777", **{fault: 3})

    scrape = exporter.until(
        lambda s: s.value("gpu_up", gpu="3") == 0 and len(s.find("gpu_xid_info")) == 3
    )
    assert scrape.by("xid", "gpu_xid_errors_total", gpu="3") == {"79": 1}
    assert scrape.by("xid", "gpu_xid_errors_total", gpu="1") == {"13": 2, "7777": 1}
    assert before < scrape.value("gpu_xid_last_timestamp_seconds", xid="79") < time.time()
    actions = {s.labels["xid"]: s.labels["action"] for s in scrape.find("gpu_xid_info")}
    assert actions == {"79": "reboot_host", "13": "restart_application", "7777": "unknown"}


def test_a_sleeping_nvlink_is_up_and_the_newer_error_fields_are_read(start_exporter):
    scrape = start_exporter(BLACKWELL=2, NVLINK_DOWN="2:17").until(all_up)

    assert scrape.by("link", "gpu_nvlink_up", gpu="2") == {str(n): int(n < 17) for n in range(18)}
    assert scrape.by("type", "gpu_nvlink_errors_total", gpu="2") == {"recovery": 18, "receive": 36}


def test_gpm_and_mig(start_exporter):
    exporter = start_exporter(GPUS=2, GPM="all", MIG=1)

    scrape = exporter.until(
        lambda s: s.find("gpu_sm_active_ratio") and len(s.find("gpu_mig_sm_active_ratio")) == 3
    )

    assert scrape.by("gpu", "gpu_sm_active_ratio") == {"0": 0.10}
    assert scrape.by("gpu", "gpu_tensor_active_ratio") == {"0": 0.25}
    assert scrape.find("gpu_sm_occupancy_ratio") == []  # the one that fails
    assert scrape.by("profile", "gpu_mig_info").keys() == {"3g.40gb", "2g.20gb", "1g.10gb"}
    used = scrape.by("mig_instance", "gpu_mig_memory_used_bytes", gpu="1")
    assert used == {"2": 256 << 20, "3": 512 << 20, "9": 768 << 20}
    assert scrape.value("gpu_mig_sm_active_ratio", mig_instance="9") == 0.20


def test_an_old_driver_gives_what_it_can(start_exporter):
    before = time.monotonic()

    scrape = start_exporter(GPUS=1, OLD=0).until(lambda s: s.value("gpu_energy_joules_total"))

    assert scrape.value("gpu_energy_integrated") == 1
    assert scrape.value("gpu_energy_joules_total") < 300 * (time.monotonic() - before)
    assert scrape.value("gpu_temperature_celsius") == 60
    assert scrape.value("gpu_memory_used_bytes") == (1024 + 512) << 20
    assert scrape.value("gpu_pcie_transmit_bytes_per_second") == 100_000 * 1024
    assert scrape.find("gpu_pcie_transmit_bytes_total") == scrape.find("gpu_recovery_action") == []


def busy_seconds(exporter):
    """From the snapshot, so that the exporter sees no scrape."""
    (gpu,) = exporter.get("/api/v1/snapshot").json()["probes"]["nvidia"]["devices"]
    return sum(
        s["value"] for s in gpu.get("samples", []) if s["metric"] == "gpu_busy_seconds_total"
    )


def test_a_burst_between_scrapes_is_not_lost(start_exporter):
    exporter = start_exporter(GPUS=1, UTIL="0:0")
    assert exporter.until(lambda s: all_up(s, 1)).value("gpu_busy_seconds_total") == 0
    started = time.monotonic()

    exporter.gpus(GPUS=1, UTIL="0:100")
    eventually(lambda: busy_seconds(exporter))
    exporter.gpus(GPUS=1, UTIL="0:0")

    scrape = exporter.until(
        lambda s: s.value("gpu_busy_seconds_total") and not s.value("gpu_utilization_ratio")
    )
    assert scrape.value("gpu_utilization_peak_ratio") == 1
    assert scrape.value("gpu_busy_seconds_total") < time.monotonic() - started + 1


def plant_process(procfs, pid, command, uid, cgroup="0::/"):
    files = {
        "comm": command,
        "status": f"Uid:\t{uid}\t{uid}",
        "cgroup": cgroup,
        "cmdline": "secret",
    }
    for name, text in files.items():
        fakesys.put(procfs / str(pid) / name, text)


def test_who_is_using_the_gpus(start_exporter, tmp_path):
    procfs = tmp_path / "proc"
    for pid in (70001, 70002):
        plant_process(procfs, pid, 'tr"ain%s', os.getuid(), "0::/slurmstepd.scope/job_9/step_0")
    plant_process(procfs, 70003, "vllm", 54321, f"0::/kubepods/pod{POD}/{CONTAINER}")
    for pid in range(100, 164):
        plant_process(procfs, pid, f"job{pid}", 0)
    pids = ",".join([*(f"0:{70001 + n}" for n in range(4)), *(f"1:{p}" for p in range(100, 164))])
    exporter = start_exporter(f"--path.procfs={procfs}", GPUS=2, UTIL="0:80", PIDS=pids)
    user = pwd.getpwuid(os.getuid()).pw_name

    scrape = exporter.until(lambda s: all_up(s, 2) and s.find("gpu_processes", user=user, gpu="0"))

    memory = scrape.by("command", "gpu_process_memory_bytes", gpu="0")
    assert memory == {'tr"ain%s': 2**29, "vllm": 2**28, "(unknown)": 2**28}
    assert scrape.value("gpu_process_utilization_ratio", user=user, slurm_job="9") == 0.4
    assert scrape.value("gpu_processes", user="54321", workload_pod=POD) == 1
    crowd = scrape.by("command", "gpu_process_memory_bytes", gpu="1")
    assert (len(crowd), sum(crowd.values())) == (MAX_OWNERS, 2**31)
    assert not {"70001", "secret"} & {v for s in scrape.samples for v in s.labels.values()}
    assert '"pid"' not in exporter.get("/api/v1/snapshot").text
    exporter.gpus(GPUS=2)
    exporter.until(lambda s: not s.find("gpu_processes"))


def test_owners_can_be_turned_off(start_exporter):
    scrape = start_exporter("--no-collector.gpu-processes", PIDS=f"0:{os.getpid()}").until(all_up)

    assert "rigscope_gpu_process" not in scrape.text


def test_the_nearest_hca_is_found_on_the_pci_tree(start_exporter, sysfs):
    """GPU 0 is on bus 18, next in number to mlx5_0, but behind a switch with another adapter."""
    switch = sysfs / "devices/pci0000:10/0000:10:01.0/0000:11:00.0"
    devices = {
        switch / "0000:12:00.0/0000:18:00.0": 0,
        switch / "0000:12:01.0/0000:7a:00.0": 0,
        sysfs / "devices/pci0000:80/0000:1c:00.0": 1,
    }
    for folder, node in devices.items():
        fakesys.put(folder / "numa_node", node)
        fakesys.link(sysfs / "bus/pci/devices" / folder.name, folder)
    fakesys.link(sysfs / "class/infiniband/ibp122s0/device", switch / "0000:12:01.0/0000:7a:00.0")

    scrape = start_exporter(GPUS=2).until(lambda s: all_up(s, 2))

    nearest = [
        (s.labels["device"], s.labels["shared"]) for s in scrape.find("gpu_nearest_hca_info")
    ]
    assert nearest == [("ibp122s0", "pcie_switch"), ("mlx5_1", "machine")]
    assert scrape.by("gpu", "gpu_numa_node") == {"0": 0, "1": 1}
