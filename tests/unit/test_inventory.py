"""The host id, the inventory of a Mac, and anonymous inventories."""

import hashlib
import socket

import pytest

from rigscope.results.anonymous.anonymiser import anonymous_inventory
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.host_id import host_id
from rigscope_exporter.probes.inventory.mac import describe_mac
from tests.rig import fakesys

M2 = {
    "machdep.cpu.brand_string": "Apple M2 Max",
    "hw.memsize": str(64 << 30),
    "hw.physicalcpu": "12",
    "kern.osproductversion": "15.1",
    "IOPlatformExpertDevice": '    "IOPlatformUUID" = "0A1B2C3D-0000-4000-8000-0123456789AB"',
}


def id_with(root, machine_id, **settings):
    fakesys.put(root / "etc/machine-id", machine_id)
    return host_id(ProbeSettings(rootfs=str(root), **settings))


def test_host_id_follows_the_machine_and_not_its_name(tmp_path):
    first = id_with(tmp_path, "a1" * 16, hostname="one")

    assert first == id_with(tmp_path, "a1" * 16, hostname="two")
    assert first != id_with(tmp_path, "b2" * 16, hostname="one")
    for guess in (socket.gethostname(), "one", "a1" * 16):
        for digest in (hashlib.md5, hashlib.sha1, hashlib.sha256):
            assert first not in digest(guess.encode()).hexdigest() + guess


@pytest.mark.parametrize("machine_id", ["", "uninitialized", "0" * 32])
def test_without_a_machine_id_a_random_one_is_kept(tmp_path, machine_id):
    first = id_with(tmp_path, machine_id, state_dir=str(tmp_path / "a"))

    assert first == id_with(tmp_path, machine_id, state_dir=str(tmp_path / "a"))
    assert first != id_with(tmp_path, machine_id, state_dir=str(tmp_path / "b"))


@pytest.mark.parametrize(
    "signs",
    [{"hw.optional.arm64": "1"}, {"sysctl.proc_translated": "1", "hw.cpufrequency_max": "24"}],
    ids=["native", "rosetta"],
)
def test_apple_silicon_is_recognised(signs):
    mac = describe_mac(ProbeSettings(), lambda command: (M2 | signs).get(command[-1]))

    assert (mac.apple_silicon, mac.architecture, mac.os) == (True, "arm64", "macOS 15.1")
    assert (mac.cpu.physical_cores, mac.cpu.max_clock_hertz) == (12, None)
    (gpu,) = mac.gpus
    assert (gpu.model, gpu.memory_bytes, gpu.unified_memory) == ("Apple M2 Max", 64 << 30, True)


def test_an_intel_mac_is_not():
    mac = describe_mac(ProbeSettings(), lambda command: M2.get(command[-1]))

    assert (mac.apple_silicon, mac.architecture, mac.gpus) == (False, "x86_64", [])


def test_an_anonymous_inventory_keeps_only_tuning_variables():
    tuning = {"NCCL_DEBUG": "INFO", "CUDA_VISIBLE_DEVICES": "0,1", "VLLM_USE_V1": "true"}
    private = {"VLLM_PEER": "gpu-node-17", "NCCL_ALGO": "ring,ann", "VLLM_PORT": "8123"}

    assert anonymous_inventory({"environment": tuning | private}, None)["environment"] == tuning
