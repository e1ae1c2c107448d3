"""Writes files so that a reader, even on another node, sees all of one or none of it."""

import errno
import os
import secrets
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from rigscope_exporter.common.errors import UsageError

_ACCESS_LIST = "system.posix_acl_access"


def write_output(path: Path, data: bytes) -> None:
    """A file that the user named. A link is followed, and a device or pipe is written to."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        elif path.exists() and not os.access(path, os.W_OK):  # a rename would not ask
            raise PermissionError(errno.EACCES, "it is read-only")
        else:
            write_atomically(path.resolve(), data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file that is filling its disk takes a part, and only then complains."""
    while data:
        data = data[file.write(data) :]


def write_atomically(path: Path, data: bytes) -> None:
    """A file that is replaced keeps its permissions, and the draft is never more open than it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    mode = old.st_mode & 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                _copy_permissions(path, old, file.fileno())
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # some filesystems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_permissions(path: Path, old: os.stat_result, draft: int) -> None:
    for owner in (-1, old.st_uid):  # only root may give a file away
        with suppress(OSError):
            os.fchown(draft, owner, old.st_gid)
    mode, keeps_group = stat.S_IMODE(old.st_mode), os.fstat(draft).st_gid == old.st_gid
    if not keeps_group:  # the new group gets only what everyone had
        mode &= ~0o070 | (mode & 0o007) << 3
    if sys.platform == "linux":
        with suppress(OSError):  # one that the folder passed on
            os.removexattr(draft, _ACCESS_LIST)
        with suppress(OSError):
            if keeps_group:
                os.setxattr(draft, _ACCESS_LIST, os.getxattr(path, _ACCESS_LIST))
    with suppress(OSError):  # some filesystems have no modes
        os.fchmod(draft, mode)


def has_content(path: Path) -> bool:
    """Whether writing there would replace anything."""
    with suppress(OSError):
        return path.is_file() and path.stat().st_size > 0
    return False
