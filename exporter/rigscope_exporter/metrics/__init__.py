"""Readings and results in, Prometheus exposition out."""
