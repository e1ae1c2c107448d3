"""Runs the probes in the background, so that no caller ever waits for hardware."""
