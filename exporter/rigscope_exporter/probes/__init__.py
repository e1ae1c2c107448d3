"""Hardware in, readings out. Nothing here knows about Prometheus."""
