"""Finds the best settings of a server, by starting it with each."""
