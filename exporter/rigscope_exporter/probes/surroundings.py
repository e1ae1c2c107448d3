"""Which cloud this is, and whether it is a VM or a container, from DMI and the environment."""

import re
from collections.abc import Mapping
from pathlib import Path

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.sysfs import read_text

_DMI_FIELDS = ("sys_vendor", "product_name", "chassis_asset_tag", "product_uuid")

# In order. `Microsoft Corporation` and `Oracle Corporation` are desktops as often as clouds.
_CLOUDS = (
    ("aws", "sys_vendor", "Amazon EC2"),
    ("azure", "chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77"),
    ("gcp", "product_name", "Google Compute Engine"),
    ("oci", "chassis_asset_tag", r"OracleCloud\.com"),
    ("alibaba", "product_name", "Alibaba Cloud ECS"),
    ("huawei", "chassis_asset_tag", "HUAWEICLOUD"),
    ("hetzner", "sys_vendor", "Hetzner"),
    ("digitalocean", "sys_vendor", "DigitalOcean"),
    ("vultr", "sys_vendor", "Vultr"),
    ("scaleway", "sys_vendor", "Scaleway"),
    ("upcloud", "sys_vendor", "UpCloud"),
    ("linode", "sys_vendor", "Linode"),
    ("akamai", "sys_vendor", "Akamai"),
    ("aws", "hypervisor_uuid", "ec2"),
    ("aws", "xen_product_uuid", "ec2"),
    ("openstack", "product_name", "OpenStack (Nova|Compute)"),
)
_AWS_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
_SCALEWAY_PREFIX = "SCW-"
_HYPERVISOR = re.compile(
    r"KVM|QEMU|VMware|VirtualBox|Virtual Machine|Xen|HVM domU|Parallels|Bochs|BHYVE|OpenStack"
    r"|Google Compute Engine|Alibaba Cloud ECS|Apple Virtualization"
)


def read_dmi(settings: ProbeSettings) -> dict[str, str]:
    dmi = {name: read_text(settings.sys_path(f"class/dmi/id/{name}")) or "" for name in _DMI_FIELDS}
    # One UUID in 4096 begins with ec2 by chance, so it counts only where no maker is named.
    uuid = dmi["product_uuid"] if dmi["sys_vendor"] in {"Xen", ""} else ""
    hypervisor_uuid = read_text(settings.sys_path("hypervisor/uuid")) or ""
    return dmi | {"xen_product_uuid": uuid, "hypervisor_uuid": hypervisor_uuid}


def find_cloud(dmi: Mapping[str, str], environ: Mapping[str, str]) -> str | None:
    if environ.get("RUNPOD_DC_ID"):  # first, because RunPod rents machines from other clouds
        return "runpod"
    for cloud, field, start in _CLOUDS:
        if re.match(start, dmi[field], re.IGNORECASE):
            return cloud
    return "pdc" if environ.get("SYS_JOB_NAME") else None  # last, as the name is generic


def instance_type(cloud: str | None, dmi: Mapping[str, str]) -> str | None:
    """Most clouds tell it only through their metadata service, which is never asked."""
    name = dmi["product_name"]
    if cloud == "aws" and _AWS_INSTANCE_TYPE.fullmatch(name):
        return name
    if cloud == "scaleway" and name.startswith(_SCALEWAY_PREFIX):
        return name.removeprefix(_SCALEWAY_PREFIX)
    return None


def is_virtual_machine(dmi: Mapping[str, str], cpuinfo: Mapping[str, str]) -> bool | None:
    if "hypervisor" in cpuinfo.get("flags", "").split():
        return True
    if dmi["sys_vendor"] == "Amazon EC2":
        return ".metal" not in dmi["product_name"]
    if _HYPERVISOR.search(f"{dmi['sys_vendor']} {dmi['product_name']}"):
        return True
    return False if "flags" in cpuinfo else None  # only x86 has the flag


def in_container(environ: Mapping[str, str]) -> bool:
    # `container` is the variable that Podman, LXC and our own image set.
    variables = ("container", "KUBERNETES_SERVICE_HOST", "APPTAINER_CONTAINER", "RUNPOD_DC_ID")
    markers = (Path("/.dockerenv"), Path("/run/.containerenv"))
    return any(map(environ.get, variables)) or any(marker.exists() for marker in markers)
