"""The node agent: probes, metrics, the results store and their HTTP server."""

__version__ = "0.1.0"

DEFAULT_ADDRESS = "127.0.0.1:24835"
