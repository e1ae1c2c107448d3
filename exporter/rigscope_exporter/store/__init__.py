"""Runs and deployments in SQLite."""
