"""Which devices in kubelet's reply are GPUs, and what they are called."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.kubelet.pods import Pod, pods_with_gpus
from tests.rig.kubelet import a_pod, reply


@pytest.mark.parametrize(
    ("resource", "ids", "gpus"),
    [
        ("nvidia.com/gpu", ["GPU-b", "GPU-a"], ["GPU-a", "GPU-b"]),
        ("nvidia.com/gpu", ["3"], ["3"]),
        ("nvidia.com/gpu.shared", ["GPU-a::0", "GPU-a::11"], ["GPU-a"]),
        ("nvidia.com/mig-1g.10gb", ["MIG-a"], ["MIG-a"]),
        ("nvidia.com/h100", ["GPU-a"], ["GPU-a"]),
        ("nvidia.com/gpu", ["nvidia0/gi1/vgpu2", "nvidia1/vgpu0"], ["nvidia0/gi1", "nvidia1"]),
        ("amd.com/gpu", ["0000:c1:00.0"], ["0000:c1:00.0"]),
        ("nvidia.com/rdma_shared", ["0"], []),
        ("rdma/hca", ["0"], []),
    ],
)
def test_each_device_plugins_names(resource, ids, gpus):
    found = list(pods_with_gpus(reply([a_pod("job", resource, *ids), {"name": "web"}])))

    assert found == ([Pod("team", "job", gpus)] if gpus else [])


def test_a_claim_counts_only_for_a_whole_nvidia_gpu():
    claimed = [
        {"driver_name": driver, "pool_name": "node", "device_name": device}
        for driver, device in (
            ("gpu.nvidia.com", "gpu-2"),
            ("gpu.nvidia.com", "gpu-3-mig-9-0-4"),
            ("gpu.example.com", "gpu-4"),
        )
    ]
    container = {"dynamic_resources": [{"claim_name": "c", "claim_resources": claimed}]}

    found = pods_with_gpus(reply([{"name": "job", "namespace": "n", "containers": [container]}]))

    assert list(found) == [Pod("n", "job", ["nvidia2"])]


@given(st.dictionaries(st.text(max_size=200), st.sets(st.uuids(), min_size=1), max_size=5))
def test_any_pods_come_back_as_they_were_sent(held):
    sent = [Pod("team", name, sorted(f"GPU-{u}" for u in uuids)) for name, uuids in held.items()]

    found = pods_with_gpus(reply([a_pod(pod.name, "nvidia.com/gpu", *pod.gpus) for pod in sent]))

    assert list(found) == sent
