"""Reads an engine's configuration. It runs inside the engine, so it uses no third-party library."""
