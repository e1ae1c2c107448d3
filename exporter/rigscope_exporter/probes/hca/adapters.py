"""Which adapters to read."""

import functools
import re
from pathlib import Path

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.sysfs import list_names, natural_key

FOLDER = "class/infiniband"


def find_adapters(settings: ProbeSettings) -> tuple[Path, ...]:
    """Filtered before any of their files is opened: reading some floods the kernel's log."""
    return _filter(settings, tuple(list_names(f"{settings.sysfs}/{FOLDER}")))


@functools.lru_cache(maxsize=1)
def _filter(settings: ProbeSettings, names: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(
        settings.sys_path(FOLDER) / name
        for name in sorted(names, key=natural_key)
        if re.fullmatch(settings.hca_include, name) and not re.fullmatch(settings.hca_exclude, name)
    )
