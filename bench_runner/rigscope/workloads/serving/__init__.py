"""Puts an OpenAI-compatible server under load."""
