"""The local machine, as the runner sees it through the exporter's probes."""

import psutil

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory import take_inventory
from rigscope_exporter.probes.inventory.limits import read_limits
from rigscope_exporter.probes.inventory.model import Inventory
from rigscope_exporter.probes.registry import DEVICE_PROBES
from rigscope_exporter.sampling.sampler import Sampler

FIRST_READING_SECONDS = 6.0  # just past the point where the sampler calls a driver hung


def available_memory_bytes() -> int:
    memory = psutil.virtual_memory()
    limit_bytes = read_limits(ProbeSettings(), None, memory.total).memory_bytes
    within_limit = (limit_bytes or memory.total) - psutil.Process().memory_info().rss
    return max(0, min(memory.available, within_limit))


def inventory_now(settings: ProbeSettings) -> Inventory:
    with Sampler(settings, DEVICE_PROBES) as sampler:
        return take_inventory(settings, sampler.first_snapshot(FIRST_READING_SECONDS))
