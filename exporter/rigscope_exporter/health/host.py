"""Checks of the host: filesystems, memory and PCIe errors."""

from rigscope_exporter.health.base import Check

CHECKS: tuple[Check, ...] = ()
