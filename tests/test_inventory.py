import hashlib
import socket

import pytest

from exporter.probes.base import ProbeSettings
from exporter.probes.host_id import host_id
from exporter.probes.inventory import describe_mac, describe_machine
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


def test_linux_is_described_from_the_given_roots(tmp_path):
    fakesys.put(
        tmp_path / "proc/cpuinfo", "cpu family\t: 6\nmodel name\t: Xeon X\ncpu MHz\t: 800.5"
    )
    fakesys.put(tmp_path / "etc/os-release", 'NAME=R\nPRETTY_NAME="Rocky Linux 9.4"')
    for policy, kilohertz in enumerate((3_000_000, 4_700_000)):
        folder = tmp_path / f"sys/devices/system/cpu/cpufreq/policy{policy}"
        fakesys.put(folder / "cpuinfo_max_freq", kilohertz)
    settings = ProbeSettings(
        sysfs=f"{tmp_path}/sys", procfs=f"{tmp_path}/proc", rootfs=str(tmp_path)
    )

    machine = describe_machine(settings)

    assert (machine.cpu.model, machine.os) == ("Xeon X", "Rocky Linux 9.4")
    assert (machine.cpu.max_clock_hertz, machine.cpu.clock_hertz) == (4.7e9, 800.5e6)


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
