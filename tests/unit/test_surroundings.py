"""Clouds, their false friends, and container limits, each on a small sysfs tree."""

import os

import pytest

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory import describe_machine
from rigscope_exporter.probes.inventory.limits import read_limits
from tests.rig import fakesys

GIB = 2**30
HYPER_V = {"sys_vendor": "Microsoft Corporation", "product_name": "Virtual Machine"}
NOVA = {"product_name": "OpenStack Nova"}


def machine_with(root, dmi, environ, cpuinfo="flags\t: fpu"):
    for name, value in dmi.items():
        fakesys.put(root / "sys" / (name if "/" in name else f"class/dmi/id/{name}"), value)
    fakesys.put(root / "proc/cpuinfo", cpuinfo)
    settings = ProbeSettings(sysfs=f"{root}/sys", procfs=f"{root}/proc", rootfs=str(root))
    return describe_machine(settings, environ)


@pytest.mark.parametrize(
    ("dmi", "environ", "cloud"),
    [
        ({"sys_vendor": "Amazon EC2"}, {}, "aws"),
        ({"sys_vendor": "Xen", "product_uuid": "EC2E1916-9099"}, {}, "aws"),
        ({"hypervisor/uuid": "ec2e1916-9099"}, {}, "aws"),
        (HYPER_V | {"chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77"}, {}, "azure"),
        ({"product_name": "Google Compute Engine"}, {}, "gcp"),
        ({"chassis_asset_tag": "OracleCloud.com"}, {}, "oci"),
        ({"product_name": "Alibaba Cloud ECS"}, {}, "alibaba"),
        (NOVA | {"chassis_asset_tag": "HUAWEICLOUD"}, {}, "huawei"),
        (NOVA, {}, "openstack"),
        ({"product_name": "OpenStack Compute"}, {}, "openstack"),
        *(
            ({"sys_vendor": vendor}, {}, vendor.lower())
            for vendor in "Hetzner DigitalOcean Vultr Scaleway UpCloud Linode Akamai".split()
        ),
        (NOVA, {"RUNPOD_DC_ID": "EU-RO-1"}, "runpod"),
        ({}, {"SYS_JOB_NAME": "job"}, "pdc"),
        ({"sys_vendor": "Amazon EC2"}, {"SYS_JOB_NAME": "job"}, "aws"),
        # False friends.
        (HYPER_V | {"chassis_asset_tag": "1234-5678"}, {}, None),
        ({"sys_vendor": "Microsoft Corporation", "product_name": "Surface Laptop"}, {}, None),
        ({"sys_vendor": "Oracle Corporation", "product_name": "VirtualBox"}, {}, None),
        ({"sys_vendor": "Google", "product_name": "Eve"}, {}, None),
        ({"sys_vendor": "Dell Inc.", "product_uuid": "ec2e1916-9099"}, {}, None),
        ({}, {"RUNPOD_DC_ID": ""}, None),
        ({}, {}, None),
    ],
)
def test_clouds(tmp_path, dmi, environ, cloud):
    assert machine_with(tmp_path, dmi, environ).cloud == cloud


@pytest.mark.parametrize(
    ("dmi", "cpuinfo", "instance_type", "virtual"),
    [
        ({"sys_vendor": "Amazon EC2", "product_name": "p5.48xlarge"}, "", "p5.48xlarge", True),
        ({"sys_vendor": "Amazon EC2", "product_name": "c7g.metal"}, "", "c7g.metal", False),
        ({"product_name": "Google Compute Engine"}, "", None, True),
        (HYPER_V, "flags : fpu", None, True),
        ({}, "flags : fpu hypervisor", None, True),
        ({"product_name": "PowerEdge XE9680"}, "flags : fpu", None, False),
        ({}, "Features : asimd", None, None),
    ],
)
def test_instance_types_and_virtual_machines(tmp_path, dmi, cpuinfo, instance_type, virtual):
    machine = machine_with(tmp_path, dmi, {}, cpuinfo)

    assert (machine.instance_type, machine.virtual_machine) == (instance_type, virtual)


def test_schedulers(tmp_path):
    pod = machine_with(tmp_path, {}, {"KUBERNETES_SERVICE_HOST": "x"})
    job = machine_with(tmp_path, {}, {"SLURM_JOB_ID": "7"})

    assert (pod.kubernetes, pod.container, pod.slurm) == (True, True, False)
    assert (job.kubernetes, job.slurm) == (False, True)


@pytest.mark.parametrize(
    ("cgroup", "files", "cpus", "memory_bytes"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
        ("0::/", {"cpu.max": "50000 100000", "memory.max": GIB}, 0.5, GIB),
        ("0::/a/b", {"a/b/memory.max": 4 * GIB, "a/memory.max": 2 * GIB}, None, 2 * GIB),
        ("0::/a", {"a/memory.max": 999 * GIB}, None, None),
        (
            "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n0::/",
            {
                "memory/memory.limit_in_bytes": GIB,
                "cpu,cpuacct/cpu.cfs_quota_us": 25000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
            0.25,
            GIB,
        ),
        (
            "4:memory:/\n3:cpu:/",
            {
                "memory/memory.limit_in_bytes": 9223372036854771712,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
            },
            None,
            None,
        ),
    ],
)
def test_limits_are_apart_from_the_hosts_totals(tmp_path, cgroup, files, cpus, memory_bytes):
    fakesys.put(tmp_path / "proc/self/cgroup", cgroup)
    for name, value in files.items():
        fakesys.put(tmp_path / "sys/fs/cgroup" / name, value)
    settings = ProbeSettings(sysfs=f"{tmp_path}/sys", procfs=f"{tmp_path}/proc")
    usable = len(os.sched_getaffinity(0))

    limits = read_limits(settings, usable, 64 * GIB)

    assert (limits.cpus, limits.memory_bytes) == (cpus, memory_bytes)
    assert read_limits(settings, usable + 1, 64 * GIB).cpus == (cpus or usable)
