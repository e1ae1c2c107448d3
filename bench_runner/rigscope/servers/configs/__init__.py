"""Reads any engine's configuration. Only the standard library is used: it runs in its process."""
