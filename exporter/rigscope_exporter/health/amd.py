"""Checks of AMD GPUs."""

from rigscope_exporter.health.base import Check

CHECKS: tuple[Check, ...] = ()
