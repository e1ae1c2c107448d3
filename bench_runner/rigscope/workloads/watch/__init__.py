"""Runs any command under telemetry."""
