"""Runs as tables of one row each, to share and to read back."""
