"""A stable id for the machine that reveals nothing about the machine."""

import hmac
import os
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.sysfs import read_text

_MACHINE_ID_FILES = ("etc/machine-id", "var/lib/dbus/machine-id")
_MACHINE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")


def host_id(settings: ProbeSettings, platform_uuid: str | None = None) -> str | None:
    """A keyed hash of 128 random bits, from which neither the bits nor a name can be found."""
    secret = platform_uuid or _machine_id(settings.rootfs) or _own_id(settings.state_dir)
    if secret is None:
        return None
    return hmac.new(secret.encode(), b"rigscope host_id", "sha256").hexdigest()[:16]


def _machine_id(rootfs: str) -> str | None:
    found = (_read_id(Path(rootfs, name)) for name in _MACHINE_ID_FILES)
    return next(filter(None, found), None)


def _own_id(state_dir: str) -> str | None:
    """Random bits kept in the data folder, in one file per host, as nodes may share the folder."""
    if not state_dir:
        return None
    path = Path(state_dir, "machine-ids", quote(socket.gethostname(), safe=""))
    if not path.exists():
        draft = path.with_name(f".{secrets.token_hex(4)}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(secrets.token_hex(16))
            try:
                os.link(draft, path)  # unlike a rename, this fails if another process was first
            finally:
                draft.unlink()
    return _read_id(path)


def _read_id(path: Path) -> str | None:
    text = read_text(path) or ""
    return text if _MACHINE_ID.fullmatch(text) else None
