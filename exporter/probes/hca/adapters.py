"""Which adapters to read."""

import functools
import re
from pathlib import Path

from exporter.probes.base import ProbeSettings
from exporter.probes.sysfs import list_names, natural_key, read_text

FOLDER = "class/infiniband"

_SWITCH_MANAGER = "SMDL=SW_MNG"


def find_adapters(settings: ProbeSettings) -> tuple[Path, ...]:
    """Filtered before any of their files is opened: reading some floods the kernel's log."""
    return _filter(settings, tuple(list_names(f"{settings.sysfs}/{FOLDER}")))


@functools.lru_cache(maxsize=1)
def _filter(settings: ProbeSettings, names: tuple[str, ...]) -> tuple[Path, ...]:
    return tuple(
        adapter
        for name in sorted(names, key=natural_key)
        if re.fullmatch(settings.hca_include, name)
        and not re.fullmatch(settings.hca_exclude, name)
        and not _manages_nvswitch(adapter := settings.sys_path(FOLDER) / name)
    )


def _manages_nvswitch(adapter: Path) -> bool:
    """Such functions, on B200 and B300, are no part of the fabric. Only root can tell."""
    return _SWITCH_MANAGER in (read_text(adapter / "device/vpd") or "")
