"""Benchmarks the models of an Ollama server."""
