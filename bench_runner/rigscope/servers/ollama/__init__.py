"""Talks to an Ollama server, and describes its models."""
