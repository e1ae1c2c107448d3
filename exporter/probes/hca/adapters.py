"""Which adapters to read."""

import functools
import re
from pathlib import Path

from exporter.probes.base import ProbeSettings
from exporter.probes.sysfs import list_folder, read_text

_SWITCH_MANAGER = "SMDL=SW_MNG"


def find_adapters(settings: ProbeSettings) -> list[Path]:
    """Filtered before any of their files is opened: reading some floods the kernel's log."""
    return [
        adapter
        for adapter in list_folder(settings.sys_path("class/infiniband"))
        if re.fullmatch(settings.hca_include, adapter.name)
        and not re.fullmatch(settings.hca_exclude, adapter.name)
        and not _manages_nvswitch(adapter)
    ]


@functools.lru_cache(maxsize=1024)
def _manages_nvswitch(adapter: Path) -> bool:
    """Such functions, on B200 and B300, are no part of the fabric. Only root can tell."""
    return _SWITCH_MANAGER in (read_text(adapter / "device/vpd") or "")
