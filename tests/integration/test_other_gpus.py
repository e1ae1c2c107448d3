"""AMD and Kunlunxin, under the same names."""

import os
from contextlib import suppress

import psutil
import pytest
from msgspec.structs import replace

from tests.rig import exporter_thread, fakesys
from tests.rig.exporter import IMPATIENT
from tests.rig.processes import eventually, is_gone, records_of
from tests.rig.servers import promtool

start_exporter = exporter_thread.start_exporter

MI300 = {
    "product_name": "AMD Instinct MI300X",
    "unique_id": "abc123",
    "gpu_busy_percent": 87,
    "mem_info_vram_total": 192 << 30,
    "mem_info_vram_used": 5 << 30,
    "numa_node": 1,
    "current_link_speed": "16.0 GT/s PCIe",
    "max_link_speed": "32.0 GT/s PCIe",
    "hwmon/hwmon4/temp2_label": "junction",
    "hwmon/hwmon4/temp2_input": 61500,
    "hwmon/hwmon4/temp3_label": "mem",
    "hwmon/hwmon4/temp3_input": 55000,
    "hwmon/hwmon4/power1_input": 412_000_000,
    "hwmon/hwmon4/power1_cap": 750_000_000,
    "hwmon/hwmon4/freq1_input": 2_100_000_000,
}
XPU_LINE = (
    "00000000:{bus}:00.0 {n} {n} SERIAL{n} 36 0 0 0 86 1450 1450 1450 1450 1450 1450 2 96 "
    '90440 98304 25 1.0:2.6:1.39.1.7 "P800 OAM" 0 0 0 0 0 0 0 0 0 0'
)
XPU_LINES = "\n".join(XPU_LINE.format(bus=bus, n=n) for n, bus in enumerate(("03", "A5")))


def add_card(sysfs, card, address, files, vendor="0x1002"):
    folder = fakesys.add_pci_device(sysfs, address, vendor, "0x030000")
    for name, value in files.items():
        fakesys.put(folder / name, value)
    for name in (card, f"{card}-DP-1"):
        fakesys.link(sysfs / "class/drm" / name / "device", folder)
    return folder


def test_amd_gpus(start_exporter, sysfs):
    add_card(sysfs, "card0", "0000:00:02.0", {}, vendor="0x8086")
    add_card(sysfs, "card1", "0000:c5:00.0", {})
    folder = add_card(sysfs, "card2", "0000:05:00.0", MI300)
    exporter = start_exporter("--no-collector.nvidia")

    scrape = exporter.until(
        lambda s: len(s.find("gpu_up")) == 2 and s.value("gpu_energy_joules_total")
    )

    expected = {
        "gpu_utilization_ratio": 0.87,
        "gpu_memory_used_bytes": 5 << 30,
        "gpu_memory_total_bytes": 192 << 30,
        "gpu_temperature_celsius": 61.5,
        "gpu_memory_temperature_celsius": 55,
        "gpu_power_watts": 412,
        "gpu_power_limit_watts": 750,
        "gpu_energy_integrated": 1,
        "gpu_clock_hertz": 2.1e9,
        "gpu_pcie_generation": 4,
        "gpu_pcie_max_generation": 5,
        "gpu_numa_node": 1,
    }
    assert {name: scrape.value(name, gpu="0", uuid="GPU-abc123") for name in expected} == expected
    assert scrape.by("model", "gpu_info", vendor="amd").keys() == {"AMD Instinct MI300X", "AMD GPU"}
    assert scrape.find("gpu_utilization_ratio", gpu="1") == []

    for name in MI300:
        fakesys.put(folder / name, "")
    exporter.until(lambda s: s.by("gpu", "gpu_up") == {"0": 0, "1": 1})
    fakesys.put(folder / "power/runtime_status", "suspended")
    exporter.until(lambda s: s.by("gpu", "gpu_up") == {"0": 1, "1": 1})


def test_an_amd_cards_link_is_that_of_its_slot(start_exporter, sysfs):
    folder = sysfs / "devices/pci0000:00"
    for address, vendor, width, max_width, max_speed in (
        ("0000:00:01.1", "0x1022", 4, 16, 16),  # the slot
        ("0000:01:00.0", "0x1002", 4, 16, 32),  # the card's own switch
        ("0000:02:00.0", "0x1002", 16, 16, 32),
        ("0000:03:00.0", "0x1002", 16, 16, 32),
    ):
        folder /= address
        link = {"current_link_width": width, "max_link_width": max_width}
        for name, value in (link | {"vendor": vendor, "max_link_speed": f"{max_speed}.0"}).items():
            fakesys.put(folder / name, value)
    fakesys.link(sysfs / "class/drm/card0/device", folder)

    scrape = start_exporter("--no-collector.nvidia").until(lambda s: s.find("gpu_pcie_width"))

    names = ("width", "max_width", "max_generation")
    assert [scrape.value(f"gpu_pcie_{name}") for name in names] == [4, 16, 4]


def test_two_vendors_share_each_family(start_exporter, sysfs):
    add_card(sysfs, "card0", "0000:05:00.0", MI300)

    scrape = start_exporter(GPUS=1).until(
        lambda s: len(s.find("gpu_memory_temperature_celsius")) == 2
    )

    promtool("check", "metrics", text=scrape.text)


def test_an_amd_card_without_its_driver(start_exporter, sysfs):
    fakesys.add_pci_device(sysfs, "0000:05:00.0", "0x1002", "0x120000")

    start_exporter("--no-collector.nvidia").until(lambda s: s.reason("amd") == "driver_not_loaded")


@pytest.fixture
def xpu_smi(tmp_path, monkeypatch):
    """Sets what the tool does."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def become(text):
        (folder / "draft").write_text(f"#!/bin/sh\n{text}\n")
        (folder / "draft").chmod(0o755)
        (folder / "draft").replace(folder / "xpu-smi")

    return become


WORKING = f"[ \"$1\" = -m ] && echo '{XPU_LINES}' || echo '| XPU-SMI  Driver Version: 5.0.21.26 |'"


def test_kunlunxin_cards_are_read_and_recover_from_faults(start_exporter, sysfs, xpu_smi, tmp_path):
    fakesys.add_pci_device(sysfs, "0000:03:00.0", "0x1d22", "0x120000")
    exporter = start_exporter(
        "--no-collector.nvidia", waits=replace(IMPATIENT, tool_timeout_seconds=2)
    )
    exporter.until(lambda s: s.reason("kunlun") == "driver_missing")

    xpu_smi(WORKING)
    scrape = exporter.until(lambda s: s.by("gpu", "gpu_up") == {"0": 1, "1": 1})
    expected = {
        "gpu_utilization_ratio": 0.25,
        "gpu_memory_used_bytes": 90440 << 20,
        "gpu_memory_total_bytes": 96 << 30,
        "gpu_power_watts": 86,
        "gpu_temperature_celsius": 36,
    }
    assert {name: scrape.value(name, gpu="1", uuid="SERIAL1") for name in expected} == expected
    assert scrape.value(
        "gpu_info", model="P800 OAM", driver="5.0.21.26", pci_address="0000:a5:00.0"
    )

    xpu_smi(f"sleep 1000 & echo $! >>{tmp_path}/pids; wait")
    pids = eventually(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
    scrape = exporter.until(
        lambda s: s.reason("kunlun") == "hung" and s.value("gpu_up", gpu="1") == 0
    )
    assert scrape.names_with(gpu="1") == {"rigscope_gpu_up", "rigscope_health_problem"}
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(pids.split()[0]))
        eventually(lambda: is_gone(child))

    xpu_smi("echo 'a new format'")
    assert "P800" not in exporter.until(lambda s: s.reason("kunlun") == "error").text
    xpu_smi(WORKING)
    exporter.until(lambda s: s.reason("kunlun") == "ok" and s.value("gpu_up", gpu="1") == 1)


def test_intels_tool_of_the_same_name_is_never_run(start_exporter, xpu_smi, tmp_path):
    xpu_smi(f"touch {tmp_path}/ran")

    start_exporter("--no-collector.nvidia").until(lambda s: s.reason("kunlun") == "no_device")

    assert not (tmp_path / "ran").exists()


def test_every_vendor_is_in_a_runs_inventory(sysfs, xpu_smi, fake_gpus):
    add_card(sysfs, "card0", "0000:05:00.0", MI300)
    fakesys.add_pci_device(sysfs, "0000:03:00.0", "0x1d22", "0x120000")
    xpu_smi(WORKING)
    flags = ("--seconds=0.1", "--matrix-size=64", "--no-push", f"--path.sysfs={sysfs}")

    (record,) = records_of("baseline", *flags, env=fake_gpus | {"FAKENVML_GPUS": "1"})

    vendors = [gpu["vendor"] for gpu in record["inventory"]["gpus"]]
    assert vendors == ["nvidia", "amd", "kunlunxin", "kunlunxin"]
