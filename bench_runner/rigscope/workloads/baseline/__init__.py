"""Measures a machine's memory bandwidth and matrix throughput."""
