"""Every health check. To add one, add it to its module's table, and give it a test scenario."""

from rigscope_exporter.health import (
    amd,
    drivers,
    gpu_links,
    gpu_memory,
    gpu_speed,
    host,
    kernel,
    pcie,
    port_traffic,
    ports,
    xids,
)
from rigscope_exporter.health.base import Check

CHECKS: tuple[Check, ...] = (
    *drivers.CHECKS,
    *xids.CHECKS,
    *gpu_memory.CHECKS,
    *gpu_speed.CHECKS,
    *gpu_links.CHECKS,
    *pcie.CHECKS,
    *ports.CHECKS,
    *port_traffic.CHECKS,
    *amd.CHECKS,
    *kernel.CHECKS,
    *host.CHECKS,
)
