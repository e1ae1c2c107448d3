"""The running exporter on stand-in hardware, against the values that the stand-ins document."""

import ctypes.util
import os
import shutil
import time
from pathlib import Path

import pytest

from tests.rig import exporter_thread, fakesys
from tests.rig.servers import promtool

start_exporter = exporter_thread.start_exporter

RESERVED_LABELS = {"job", "instance", "host", "node", "pod", "container", "namespace"}


def all_up(scrape, count=8):
    return scrape.by("gpu", "gpu_up") == {str(index): 1 for index in range(count)}


@pytest.fixture
def without_a_driver():
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has a real NVIDIA driver")
    return {"LD_LIBRARY_PATH": ""}


def test_gpus_are_reported_in_base_units(start_exporter):
    before = time.monotonic()
    scrape = start_exporter().until(all_up)

    for i in range(8):
        gpu = {"gpu": str(i), "uuid": f"GPU-fa4e{i:04x}-0000-4000-8000-{i:012x}"}
        watts = 300 + 10 * i
        assert scrape.value("gpu_utilization_ratio", **gpu) == (50 + i) / 100
        assert scrape.value("gpu_memory_used_bytes", **gpu) == (i + 1) * 2**30
        assert scrape.value("gpu_memory_total_bytes", **gpu) == 81559 * 2**20
        assert scrape.value("gpu_power_watts", **gpu) == watts
        assert before < scrape.value("gpu_energy_joules_total", **gpu) / watts < time.monotonic()
        assert scrape.value("gpu_temperature_celsius", **gpu) == 60 + i
        assert scrape.value("gpu_clock_hertz", clock="sm", **gpu) == (1980 - 15 * i) * 1e6
        assert scrape.value("gpu_info", model="NVIDIA H100 80GB HBM3", driver="580.95.05", **gpu)


def test_the_scrape_keeps_prometheuss_rules(start_exporter):
    exporter = start_exporter()
    scrape = exporter.until(all_up)

    promtool("check", "metrics", text=scrape.text)
    assert not RESERVED_LABELS & {label for sample in scrape.samples for label in sample.labels}
    assert exporter.get("/metrics").headers["Content-Type"].startswith("text/plain; version=0.0.4")


def test_what_a_gpu_cannot_say_is_absent_not_zero(start_exporter):
    scrape = start_exporter(GPUS=2, UNIFIED=0, MIG=1).until(lambda s: all_up(s, 2))

    assert scrape.by("gpu", "gpu_memory_used_bytes").keys() == {"1"}
    assert scrape.by("gpu", "gpu_utilization_ratio").keys() == {"0"}


def test_hca_ports_are_reported_in_bytes(start_exporter, sysfs):
    fakesys.make(sysfs, hcas=3, down=[1], slow=[2])
    exporter = start_exporter("--no-collector.nvidia")
    fakesys.advance(sysfs, 5)

    sent = {"mlx5_0": 1005e9, "mlx5_1": 2 * 1000e9, "mlx5_2": 3 * 1005e9}
    received = {device: 2 * count for device, count in sent.items()}
    scrape = exporter.until(
        lambda s: (
            s.by("device", "hca_transmit_bytes_total") == sent
            and s.by("device", "hca_receive_bytes_total") == received
        )
    )

    assert scrape.by("device", "hca_up") == {"mlx5_0": 1, "mlx5_1": 0, "mlx5_2": 1}
    assert scrape.value("hca_rate_bytes_per_second", device="mlx5_0", port="1") == 400e9 / 8
    assert scrape.value("hca_rate_bytes_per_second", device="mlx5_2") == 200e9 / 8


def test_the_host_is_read_from_the_given_procfs(start_exporter, tmp_path):
    """As in a container, where the network of the exporter itself is not the host's."""
    row = "{}: {} 1 0 0 0 0 0 0 {} 1 0 0 0 0 0 0\n"
    files = {
        "stat": "cpu  100 0 200 700 0 0 0 0 50 0\nbtime 1\n",
        "meminfo": "MemTotal: 8000 kB\nMemFree: 1000 kB\nMemAvailable: 3000 kB\nBuffers: 1 kB\n"
        "Cached: 1 kB\nActive: 1 kB\nInactive: 1 kB\nShmem: 1 kB\n"
        "SwapTotal: 500 kB\nSwapFree: 400 kB\n",
        "vmstat": "pswpin 0\npswpout 0\n",
        "diskstats": "259 0 nvme0n1 1 0 10 0 1 0 20 0 0 0 0\n"
        "259 1 nvme0n1p1 1 0 9 0 1 0 9 0 0 0 0\n",
        "net/dev": "\n\n" + row.format("eth0", 1, 2),
        "1/net/dev": "\n\n" + row.format("eno1", 111, 222) + row.format("veth12", 5, 5),
    }
    for name, text in files.items():
        fakesys.put(tmp_path / "proc" / name, text.rstrip("\n"))
    exporter = start_exporter(
        f"--path.procfs={tmp_path}/proc", "--hostname=n1", "--no-collector.nvidia"
    )

    names = (
        "info",
        "cpus",
        "swap_used_bytes",
        "disk_read_bytes_total",
        "network_receive_bytes_total",
    )
    scrape = exporter.until(lambda s: all(s.find(f"host_{name}") for name in names))

    seconds = scrape.by("mode", "host_cpu_seconds_total")
    assert (seconds["user"], sum(seconds.values())) == (1, 10)
    assert scrape.value("host_memory_total_bytes") == 8000 * 1024
    assert scrape.value("host_memory_available_bytes") == 3000 * 1024
    assert scrape.value("host_swap_used_bytes") == 100 * 1024
    assert scrape.by("device", "host_disk_written_bytes_total") == {"nvme0n1": 20 * 512}
    assert scrape.by("device", "host_network_receive_bytes_total") == {"eno1": 111}
    assert scrape.by("device", "host_network_transmit_bytes_total") == {"eno1": 222}
    assert scrape.value("host_info", hostname="n1") == 1


def test_the_real_host_agrees_with_the_system(exporter):
    scrape = exporter.until(lambda s: s.find("host_memory_total_bytes") and s.find("host_cpus"))

    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert scrape.value("host_memory_total_bytes") == memory_bytes
    assert scrape.value("host_cpus") == os.cpu_count()
    for mountpoint, size_bytes in scrape.by("mountpoint", "host_filesystem_size_bytes").items():
        assert size_bytes == shutil.disk_usage(mountpoint).total


def test_without_gpus_or_hcas_it_runs_and_says_why(start_exporter, sysfs, without_a_driver):
    fakesys.make(sysfs, hcas=0)
    exporter = start_exporter(env=without_a_driver)

    scrape = exporter.until(lambda s: s.reason("nvidia") == s.reason("hca") == "no_device")

    assert scrape.value("probe_up", probe="nvidia") == 0
    assert scrape.value("probe_up", probe="host") == 1
    assert not [s for s in scrape.samples if s.name.startswith(("rigscope_gpu", "rigscope_hca"))]
    assert "no NVIDIA GPU" in exporter.get("/").text
    assert "no RDMA adapter" in exporter.get("/").text


def test_a_card_that_the_container_was_not_given(start_exporter, sysfs, without_a_driver, caplog):
    fakesys.add_pci_device(sysfs, "0000:01:00.0", "0x10de", "0x030200")
    exporter = start_exporter(env=without_a_driver | {"container": "oci"})

    exporter.until(lambda s: s.reason("nvidia") == "not_in_container")

    assert "make up" in exporter.get("/").text
    assert "make up" in caplog.text


def test_a_card_without_its_driver(start_exporter, sysfs, without_a_driver):
    fakesys.add_pci_device(sysfs, "0000:01:00.0", "0x10de", "0x030200")
    env = without_a_driver | {"container": "", "KUBERNETES_SERVICE_HOST": ""}
    reason = "not_in_container" if Path("/.dockerenv").exists() else "driver_missing"

    start_exporter(env=env).until(lambda s: s.reason("nvidia") == reason)


def test_a_probe_can_be_turned_off(start_exporter):
    scrape = start_exporter("--no-collector.hca").until(all_up)

    assert scrape.reason("hca") == "disabled"
    assert scrape.find("hca_up") == []


def test_the_snapshot_has_the_readings(start_exporter):
    exporter = start_exporter("--hostname=n1")
    exporter.until(all_up)

    snapshot = exporter.get("/api/v1/snapshot").json()

    gpu = snapshot["probes"]["nvidia"]["devices"][3]
    assert (snapshot["hostname"], gpu["labels"]["gpu"]) == ("n1", "3")
    assert {"metric": "gpu_power_watts", "value": 330} in gpu["samples"]
