"""Lets a model server, or a sidecar beside it, tell the exporter what it is."""
