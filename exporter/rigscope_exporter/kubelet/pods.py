"""Finds each pod's GPUs in kubelet's reply to `v1.PodResourcesLister/List`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

# The numbers of the fields that are needed, from kubelet's api.proto.
_PODS = 1
_POD_NAME, _POD_NAMESPACE, _CONTAINERS = 1, 2, 3
_DEVICES, _CLAIMS = 2, 5
_RESOURCE_NAME, _DEVICE_IDS = 1, 2
_CLAIMED_DEVICES = 4
_DRIVER_NAME, _DEVICE_NAME = 2, 4

_GPU_RESOURCE = re.compile(r"(nvidia|amd)\.com/")  # clusters may rename the part after the slash
_SHARE = re.compile(r"(::|/vgpu)\d+$")  # one of the copies of a GPU that pods share


class Pod(NamedTuple):
    namespace: str
    name: str
    gpus: list[str]  # named as in an allocation file


def pods_with_gpus(reply: bytes) -> Iterator[Pod]:
    for pod in _fields(reply, _PODS):
        gpus = {
            gpu
            for container in _fields(pod, _CONTAINERS)
            for gpu in (*_from_device_plugins(container), *_from_claims(container))
        }
        if gpus:
            yield Pod(_text(pod, _POD_NAMESPACE), _text(pod, _POD_NAME), sorted(gpus))


def _from_device_plugins(container: bytes) -> Iterator[str]:
    for devices in _fields(container, _DEVICES):
        resource = _text(devices, _RESOURCE_NAME)
        if not _GPU_RESOURCE.match(resource):
            continue
        for device_id in _fields(devices, _DEVICE_IDS):
            name = _SHARE.sub("", device_id.decode())
            # NVIDIA's network plugins number their devices too.
            if not name.isdigit() or resource.startswith("nvidia.com/gpu"):
                yield name


def _from_claims(container: bytes) -> Iterator[str]:
    """NVIDIA's DRA driver names a whole GPU after the number of its device file."""
    for claim in _fields(container, _CLAIMS):
        for device in _fields(claim, _CLAIMED_DEVICES):
            whole = re.fullmatch(r"gpu-(\d+)", _text(device, _DEVICE_NAME))
            if whole and _text(device, _DRIVER_NAME) == "gpu.nvidia.com":
                yield f"nvidia{whole[1]}"


def _fields(message: bytes, number: int) -> list[bytes]:
    """To an empty message every field is unknown, so no generated code is needed to list them."""
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [f.data for f in fields if f.field_number == number and isinstance(f.data, bytes)]


def _text(message: bytes, number: int) -> str:
    return b"".join(_fields(message, number)[-1:]).decode()
