"""Watches the hardware while a workload runs."""
