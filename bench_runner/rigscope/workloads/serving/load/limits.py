"""How many connections this process can hold open."""

from rigscope.workloads.serving.settings import MOST_STREAMS
from rigscope_exporter.common.limits import raise_file_limit

_SPARE_FILES = 64


def most_streams() -> int:
    """Raises the limit on open files as far as possible, and returns how many streams fit."""
    return max(1, raise_file_limit(MOST_STREAMS + _SPARE_FILES) - _SPARE_FILES)
