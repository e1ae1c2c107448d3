"""rigscope's public Python interface. The packages beside this one are internal."""

import importlib
from typing import TYPE_CHECKING, Any

from exporter import __version__

if TYPE_CHECKING:
    from bench_runner.announce.handle import announce
    from bench_runner.gpu_monitor import GPUMonitor, should_monitor
    from bench_runner.own_loop import measure

__all__ = ["GPUMonitor", "__version__", "announce", "measure", "should_monitor"]

# Imported when first used, so that `import rigscope` costs a host program nothing.
_HOMES = {
    "announce": "bench_runner.announce.handle",
    "GPUMonitor": "bench_runner.gpu_monitor",
    "measure": "bench_runner.own_loop",
    "should_monitor": "bench_runner.gpu_monitor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
