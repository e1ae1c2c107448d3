"""Asks a filesystem how full it is. The answer may never come, so each question has a thread."""

import errno
import os
import subprocess
import threading
import time
from typing import NamedTuple

from rigscope_exporter.probes.filesystems.mounts import Mount

# The filesystem is there, but broken. Any other error only means that we may not look.
_FAULTS = (errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ESHUTDOWN, errno.EHOSTDOWN)
# A thread that waits for any other network filesystem may be impossible to kill, and would keep
# this process from ending. A child process asks those.
_KILLABLE = {"nfs", "nfs4", "cifs", "smb3"}


class Usage(NamedTuple):
    block_bytes: int
    blocks: int
    available_blocks: int
    inodes: int
    free_inodes: int


class UsageRequest:
    def __init__(self, mount: Mount, path: str) -> None:
        self.started = time.monotonic()
        self.usage: Usage | None = None
        self.has_failed = False
        self._in_child = mount.kind == "network" and mount.fstype not in _KILLABLE
        self._thread = threading.Thread(target=self._ask, args=[path], name="statfs", daemon=True)
        self._thread.start()

    @property
    def is_pending(self) -> bool:
        return self._thread.is_alive()

    def wait(self, deadline: float) -> None:
        self._thread.join(max(0.0, deadline - time.monotonic()))

    def _ask(self, path: str) -> None:
        try:
            self.usage = _ask_in_child(path) if self._in_child else _ask_here(path)
        except OSError as error:
            self.has_failed = error.errno in _FAULTS


def _ask_here(path: str) -> Usage:
    found = os.statvfs(path)
    os.stat(path)  # noqa: PTH116 - an XFS that has shut down still answers statvfs, but fails this
    return Usage(found.f_frsize, found.f_blocks, found.f_bavail, found.f_files, found.f_ffree)


def _ask_in_child(path: str) -> Usage:
    done = subprocess.run(
        ["stat", "-f", "-c", "%S %b %a %c %d", "--", path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={"PATH": os.environ.get("PATH", os.defpath)},  # no locale, so errors are in English
        check=False,
    )
    if done.returncode:
        message = done.stderr.decode(errors="replace").strip()
        code = next((code for code in _FAULTS if message.endswith(os.strerror(code))), 0)
        raise OSError(code, message)
    return Usage(*map(int, done.stdout.split()))
