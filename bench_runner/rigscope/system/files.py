"""Writes files so that a reader, even on another node, sees all of one or none of it."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rigscope_exporter.common.errors import UsageError

_ACCESS_LIST = "system.posix_acl_access"


def write_output(path: Path, data: bytes) -> None:
    with open_output(path) as file:
        file.write(data)


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """For a file that the user named. A link is followed, and a device or pipe is written to."""
    try:
        is_stream = path.exists() and not path.is_file()
        if path.is_file() and not os.access(path, os.W_OK):  # a rename ignores the mode
            raise PermissionError(errno.EACCES, "it is read-only")
        with path.open("wb") if is_stream else _open_atomically(path.resolve()) as file:
            yield file
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def temporary_file_error(error: Exception) -> UsageError:
    cause = getattr(error, "strerror", None) or error
    return UsageError(f"Cannot write a temporary file: {cause}. Set TMPDIR to a folder with room.")


def write_all(file: BinaryIO, data: bytes) -> None:
    """On a nearly full disk, an unbuffered write stores a part and raises no error."""
    while data:
        data = data[file.write(data) :]


def write_atomically(path: Path, data: bytes) -> None:
    with _open_atomically(path) as file:
        file.write(data)


@contextmanager
def _open_atomically(path: Path) -> Iterator[BinaryIO]:
    """A replaced file keeps its permissions, and the temporary file never has wider ones."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    mode = old.st_mode & 0o600 if old else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                _copy_permissions(path, old, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # some filesystems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_permissions(path: Path, old: os.stat_result, temporary: int) -> None:
    for owner in (-1, old.st_uid):  # only root may change the owner
        with suppress(OSError):
            os.fchown(temporary, owner, old.st_gid)
    mode, keeps_group = stat.S_IMODE(old.st_mode), os.fstat(temporary).st_gid == old.st_gid
    if not keeps_group:  # the new group gets only what everyone had
        mode &= ~0o070 | (mode & 0o007) << 3
    if sys.platform == "linux":
        with suppress(OSError):  # remove an access list that was inherited from the folder
            os.removexattr(temporary, _ACCESS_LIST)
        with suppress(OSError):
            if keeps_group:
                os.setxattr(temporary, _ACCESS_LIST, os.getxattr(path, _ACCESS_LIST))
    with suppress(OSError):  # some filesystems have no modes
        os.fchmod(temporary, mode)


def has_content(path: Path) -> bool:
    """Whether writing there would replace anything."""
    with suppress(OSError):
        return path.is_file() and path.stat().st_size > 0
    return False
