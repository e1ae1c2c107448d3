"""Checks of the kernel log."""

from rigscope_exporter.health.base import Check

CHECKS: tuple[Check, ...] = ()
