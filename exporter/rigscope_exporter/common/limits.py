"""The limits that the operating system puts on this process."""

import resource
from contextlib import suppress

_MACOS_OPEN_FILES = 10_240  # macOS can refuse more than this, whatever its hard limit says


def raise_file_limit(wanted: int) -> int:
    """Raises the limit on open files as near to `wanted` as is allowed, and never lowers it.

    Returns how many files may now be open, or `wanted` if that is less.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    for limit in (wanted, hard, _MACOS_OPEN_FILES):
        if soft < limit <= wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
                soft = limit
    return min(soft, wanted)
