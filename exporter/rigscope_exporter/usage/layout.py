"""The parts of a GPU that can be allocated, and the names by which schedulers know them."""

import re
from typing import NamedTuple

from rigscope_exporter.probes.readings import Reading

WHOLE = ""  # in place of a MIG instance's id


class Layout(NamedTuple):
    parts: dict[str, str]  # for each name in lower case: WHOLE, or a MIG instance's id
    shares: dict[str, float]  # of the GPU, for each part that holds work. They add up to 1.


def layout_of(gpu: Reading, *, owns_index: bool) -> Layout:
    """`owns_index` is false for a GPU whose index another vendor's GPU has too."""
    index, address = gpu.labels["gpu"], gpu.label("gpu_info", "pci_address") or ""
    names = [gpu.labels["uuid"], address, index if owns_index else ""]
    minor = gpu.value("gpu_minor_number")
    device_file = "" if minor is None else f"nvidia{minor}"
    parts = dict.fromkeys([*names, device_file], WHOLE)
    slices = {}
    for labels in (sample.labels for sample in gpu.slow_samples if sample.metric == "gpu_mig_info"):
        instance = labels["mig_instance"]
        parts |= dict.fromkeys((labels["mig_uuid"], f"{device_file}/gi{instance}"), instance)
        size = re.search(r"([1-9]\d*)g\.", labels["profile"])  # such as 3g.40gb
        slices[instance] = int(size[1]) if size else 1
    shares = {instance: count / sum(slices.values()) for instance, count in slices.items()}
    return Layout(
        {name.lower(): part for name, part in parts.items() if name}, shares or {WHOLE: 1}
    )
