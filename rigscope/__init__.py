"""rigscope's public Python interface. The packages beside this one are internal."""

from exporter import __version__

__all__ = ["__version__"]
