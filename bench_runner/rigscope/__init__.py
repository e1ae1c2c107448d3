"""rigscope's public Python interface. Its subpackages are internal."""

import importlib
from typing import TYPE_CHECKING, Any

from rigscope_exporter import __version__

if TYPE_CHECKING:
    from rigscope.api.gpu_monitor import GPUMonitor, should_monitor
    from rigscope.api.own_loop import measure
    from rigscope.tools.announce.handle import announce

__all__ = ["GPUMonitor", "__version__", "announce", "measure", "should_monitor"]

# Imported when first used, so that `import rigscope` costs a host program nothing.
_HOMES = {
    "announce": "rigscope.tools.announce.handle",
    "GPUMonitor": "rigscope.api.gpu_monitor",
    "measure": "rigscope.api.own_loop",
    "should_monitor": "rigscope.api.gpu_monitor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
