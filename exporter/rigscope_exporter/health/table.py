"""Every health check. To add one, add it to its module's table, and give it a test scenario."""

from rigscope_exporter.health import amd, host, kernel
from rigscope_exporter.health.base import Check

CHECKS: tuple[Check, ...] = (*amd.CHECKS, *kernel.CHECKS, *host.CHECKS)
