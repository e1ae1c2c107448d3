"""The GPU probes, and what all vendors share."""
