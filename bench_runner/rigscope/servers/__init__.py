"""Talking to model servers and exporters over HTTP."""
