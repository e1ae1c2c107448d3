"""An AMD GPU's errors, throttling, name and processes."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.probes.gpu import amd_processes
from rigscope_exporter.probes.gpu.amd_throttling import Throttling
from tests.rig import fakehost, host_checks
from tests.rig.fakesys import link, put

node, watch = host_checks.node, host_checks.watch

ADDRESS = "0000:c0:00.0"
RADEON = {"product_name": None, "device": "0x744c", "revision": "0xc8"}


def throttled(throttling):
    return {sample.labels["reason"] for sample in throttling.read() if sample.value}


def test_ras_counts_are_summed_and_retired_pages_are_no_fault(node, watch):
    node.amd_gpu(files={"ras/gfx_err_count": "ue: 0\nce: 4\nde: 9"})

    watcher = watch()

    assert watcher.problems() == set()
    assert watcher.samples("gpu_ecc_errors_total") == {("corrected",): 7, ("uncorrected",): 0}
    assert watcher.samples("gpu_bad_pages") == {("reserved",): 1, ("pending",): 0, ("failed",): 0}


def test_a_successful_reset_ends_a_failed_one(node, watch):
    node.amd_gpu()
    node.log(*(f"amdgpu {ADDRESS}: amdgpu: GPU reset{end}" for end in (" begin!", "(1) failed")))
    assert watch().problems() == {("amd_reset_failed", ADDRESS)}

    node.log(f"amdgpu {ADDRESS}: amdgpu: GPU reset(2) succeeded!")
    assert watch().read().health.status != "critical"


@pytest.mark.parametrize(
    ("table", "reasons"),
    [
        (fakehost.status_table(0), set()),
        (fakehost.status_table(2**64 - 1), set()),
        (fakehost.status_table(1 << 36 | 1, hotspot=41, busy=0), set()),  # an idle RX 7900
        (fakehost.status_table(1 << 36 | 1, hotspot=95), {"sw_power_cap"}),
        (fakehost.status_table(1 << 36, hotspot=109), {"sw_thermal"}),
        (fakehost.status_table(1 << 34, hotspot=90), {"sw_thermal"}),
        (fakehost.status_table(1 << 44), {"hw_thermal"}),
        (b"\x78\x00\x02\x02" + fakehost.status_table(1 << 44)[4:], set()),  # an APU's layout
    ],
    ids=range(8),
)
def test_throttle_bits_count_only_if_they_are_plausible(tmp_path, table, reasons):
    (tmp_path / "gpu_metrics").write_bytes(table)

    assert throttled(Throttling(tmp_path)) == reasons


@pytest.mark.parametrize(("revision", "fields"), [(6, "6H2Q"), (7, "6H3Q"), (8, "6H3Q")])
def test_an_mi300_is_throttled_while_its_residencies_rise(tmp_path, revision, fields):
    throttling = Throttling(tmp_path)

    def after(cycles, power, memory_heat):
        start = struct.pack("<HBB", 1664, 1, revision) + b"\x07" * struct.calcsize(f"<{fields}")
        counts = struct.pack("<6I", cycles, 0, power, 0, 0, memory_heat)
        (tmp_path / "gpu_metrics").write_bytes(start + counts)
        return throttled(throttling)

    assert after(9000, 8000, 8000) == set()
    assert after(10_000, 8900, 8010) == {"sw_power_cap"}
    assert after(11_000, 8900, 8500) == {"sw_thermal"}
    assert after(50, 0, 0) == set()


@given(st.integers(0, 9), st.binary(max_size=130))
def test_no_table_crashes_the_decoder(tmp_path, revision, rest):
    (tmp_path / "gpu_metrics").write_bytes(bytes([120, 0, 1, revision]) + rest)

    assert {sample.value for sample in Throttling(tmp_path).read()} <= {0, 1}


def test_a_radeon_gets_the_best_name_at_hand_and_no_zero_temperature(node, watch):
    sensors = {"temp1_label": "edge", "temp1_input": 0, "temp3_label": "mem", "temp3_input": 0}
    node.amd_gpu(files=RADEON | {f"hwmon/hwmon0/{name}": value for name, value in sensors.items()})

    def model():
        ((_, name, *_),) = watch().read().samples("gpu_info")
        return name

    assert model() == "AMD GPU 1002:744c"
    pci_ids = (
        "1001  Other\n\t744c  Wrong\n1002  AMD\n# note\n\t744c  Navi 31 [Radeon RX 7900 XT/XTX]"
    )
    put(node.rootfs / "usr/share/hwdata/pci.ids", pci_ids)
    assert model() == "AMD Radeon RX 7900 XT/XTX"
    libdrm_ids = "1.0.0\n744C,\tCC,\tAMD Radeon RX 7900 XT\n744C,\tC8,\tAMD Radeon RX 7900 XTX"
    put(node.rootfs / "usr/share/libdrm/amdgpu.ids", libdrm_ids)
    assert model() == "AMD Radeon RX 7900 XTX"
    watcher = watch().read()
    assert watcher.samples("gpu_temperature_celsius") == {(): 45}
    assert watcher.samples("gpu_memory_temperature_celsius") == {}


def test_rocm_and_vulkan_processes_are_each_counted_once(node, watch, monkeypatch):
    def open_gpu(pid, descriptor, client, mib, nanoseconds=0, address=ADDRESS):
        link(node.procfs / f"{pid}/fd/{descriptor}", node.rootfs / "dev/dri/renderD128")
        text = f"pos:\t0\ndrm-pdev:\t{address}\ndrm-client-id:\t{client}\n"
        text += f"drm-memory-vram:\t{mib * 1024} KiB\ndrm-engine-compute:\t{nanoseconds} ns"
        put(node.procfs / f"{pid}/fdinfo/{descriptor}", text)

    node.amd_gpu(files=RADEON)
    kfd = {
        "topology/nodes/1/properties": f"simd_count 192\ndomain 0\nlocation_id {0xC0 << 8}",
        "topology/nodes/1/gpu_id": 4242,
        "proc/70/vram_4242": 900 << 20,
        "proc/71/vram_4242": 0,
    }
    fakehost.fill(node.sysfs / "class/kfd/kfd", kfd)
    fakehost.fill(node.procfs, {"70/comm": "python", "80/comm": "llama-server"})
    open_gpu(70, 5, client=1, mib=890)
    open_gpu(80, 5, client=2, mib=300)
    open_gpu(80, 6, client=2, mib=300)
    open_gpu(90, 5, client=3, mib=10, address="0000:c1:00.0")
    watcher = watch()
    clock = type("Clock", (), {"monotonic": lambda: watcher.seconds})
    monkeypatch.setattr(amd_processes, "time", clock)

    watcher.read()
    open_gpu(80, 5, client=2, mib=300, nanoseconds=3 * 10**9)
    watcher.read()

    def by_command(metric):
        return {labels[1]: value for labels, value in watcher.samples(metric).items()}

    assert by_command("gpu_process_memory_bytes") == {
        "python": 900 << 20,
        "llama-server": 300 << 20,
    }
    assert by_command("gpu_process_utilization_ratio") == {"llama-server": 0.2}
    assert watch(gpu_processes=False).read().samples("gpu_processes") == {}
