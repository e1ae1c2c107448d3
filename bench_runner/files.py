"""Writes files so that a reader, even on another node, sees all of one or none of it."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from exporter.errors import UsageError


def write_output(path: Path, data: bytes) -> None:
    """A file that the user named. A link is followed, and a device or pipe is written to."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            write_atomically(path.resolve(), data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file that is filling its disk takes a part, and only then complains."""
    while data:
        data = data[file.write(data) :]


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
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
