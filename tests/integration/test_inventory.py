"""The inventory of a Linux machine with stand-in hardware."""

import json

import pytest

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory import describe_machine
from tests.rig import fakesys
from tests.rig.processes import records_of, rigscope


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

    assert (machine.cpu.brand, machine.os) == ("Xeon X", "Rocky Linux 9.4")
    assert (machine.cpu.max_clock_hertz, machine.cpu.clock_hertz) == (4.7e9, 800.5e6)


@pytest.mark.parametrize(
    ("cpuinfo", "expected"),
    [
        (
            "cpu family : 6\nmodel : 143\nmodel name : Xeon\nstepping : 8\n"
            "flags : fpu avx2 amx_bf16 avx512f smep\n\nmodel : 1",
            ("Xeon", 6, 143, 8, ["amx_bf16", "avx2", "avx512f"]),
        ),
        (
            "Features : fp asimd sve2\nCPU architecture: 8\nCPU part : 0xd0b\nCPU revision : 1\n\n"
            "Model : Raspberry Pi 5",
            ("Raspberry Pi 5", 8, 0xD0B, 1, ["asimd", "sve2"]),
        ),
        ("", (None, None, None, None, [])),
    ],
)
def test_cpus(tmp_path, cpuinfo, expected):
    fakesys.put(tmp_path / "cpuinfo", cpuinfo)

    cpu = describe_machine(ProbeSettings(procfs=str(tmp_path))).cpu

    assert (cpu.brand, cpu.family, cpu.model, cpu.stepping, cpu.vector_extensions) == expected


@pytest.fixture
def rig(tmp_path, sysfs, fake_gpus):
    """The variables for a node with software installed and tuned."""
    files = {
        "sys/class/dmi/id/sys_vendor": "Amazon EC2",
        "sys/devices/system/node/node1/cpulist": "8-15",
        "sys/devices/system/node/node1/meminfo": "Node 1 MemTotal:  1024 kB",
        "sys/devices/system/cpu/cpufreq/policy0/scaling_governor": "powersave",
        "cuda/version.json": '{"cuda_cudart": {"version": "1"}, "cuda": {"version": "12.4.1"}}',
        "site/vllm-0.11.0.dist-info/METADATA": "Name: vllm\nVersion: 0.11.0",
        "site/vllm/__init__.py": "raise SystemExit('it was imported')",
    }
    for name, text in files.items():
        fakesys.put(tmp_path / name, text)
    return fake_gpus | {
        "RIGSCOPE_PATH_SYSFS": str(sysfs),
        "RIGSCOPE_HOSTNAME": "zaphod.example",
        "RIGSCOPE_INVENTORY_ENV": "MY_*, EXACT",
        "PYTHONPATH": str(tmp_path / "site"),
        "LOGNAME": "trillian",
        "CUDA_HOME": str(tmp_path / "cuda"),
        "CUDA_VISIBLE_DEVICES": "GPU-fa4e0001",
        "NCCL_IB_HCA": "mlx5_0:1,mlx5_1:1",
        "NCCL_COMM_ID": "head-node:29500",
        "VLLM_HOST_IP": "192.0.2.7",
        "VLLM_PEER": "2001:db8::7",
        "OLLAMA_HOST": "other-box",
        "MY_OWNER": "trillian",
        "MY_TAG": "made-on-ZAPHOD",
        "EXACT": "0.5",
        "EXACTLY_NOT": "1",
    }


def test_the_command_the_exporter_and_a_record_agree(rig, start_exporter):
    found = json.loads(rigscope("inventory", "--json", env=rig).stdout)

    assert (found["hostname"], found["cloud"], found["gpu_count"]) == ("zaphod.example", "aws", 8)
    assert (found["cuda_driver_version"], found["cuda_toolkit_version"]) == ("13.0", "12.4.1")
    assert found["numa"] == [{"node": 1, "cpus": "8-15", "memory_bytes": 2**20}]
    ports = [(hca["firmware"], hca["rate_bytes_per_second"]) for hca in found["hcas"]]
    assert ports == [("28.39.1002", 50e9)] * 2
    assert found["packages"]["vllm"] == "0.11.0"
    assert {"NCCL_IB_HCA", "MY_TAG", "EXACT"} <= found["environment"].keys()
    assert not {"EXACTLY_NOT", "PATH"} & found["environment"].keys()
    assert "8 x NVIDIA H100 80GB HBM3, 79.6 GiB" in rigscope("inventory", env=rig).stdout

    (record,) = records_of("baseline", "--seconds=0.1", "--matrix-size=64", "--no-push", env=rig)
    for inventory in (found, record["inventory"]):
        del inventory["cpu"]["clock_hertz"]
    assert record["inventory"] == found

    scrape = start_exporter(env=rig).until(
        lambda s: s.find("host_info") and s.find("gpu_cuda_info")
    )
    assert scrape.value("host_info", cloud="aws", host_id=found["host_id"]) == 1
    assert scrape.value("host_cpu_info", governor="powersave") == 1
    assert scrape.value("host_software_info", package="vllm", version="0.11.0") == 1


def test_an_anonymous_inventory_keeps_the_hardware_and_names_nobody(rig, tmp_path):
    rig |= {"FAKENVML_LOST": "2"}
    outputs = [
        rigscope("inventory", "--anonymous", *how, env=rig).stdout for how in (["--json"], [])
    ]

    private = (
        "zaphod",
        "trillian",
        "fa4e",
        "192.0.2",
        "db8",
        "head-node",
        "other-box",
        tmp_path.name,
    )
    assert [word for word in private if word in "".join(outputs).lower()] == []
    found = json.loads(outputs[0])
    assert (found["gpus"][0]["driver"], found["gpus"][2]["error"]) == (
        "580.95.05",
        "gpu is lost, details left out",
    )
    assert found["environment"]["NCCL_IB_HCA"] == "mlx5_0:1,mlx5_1:1"
    assert "EXACT" not in found["environment"]
