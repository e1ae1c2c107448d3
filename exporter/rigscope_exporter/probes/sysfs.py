"""Reads small kernel files. Any of them may be missing, forbidden, or fail on read."""

import os
import re
from pathlib import Path

_PAGE_BYTES = 4096


def _read_bytes(path: Path | str) -> bytes:
    # os.open takes a fifth of the time of Path.read_text, and this runs hundreds of times a second.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, _PAGE_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def read_text(path: Path | str) -> str | None:
    return _read_bytes(path).decode(errors="replace").strip() or None


def read_count(path: Path | str) -> int | None:
    """A whole number from zero up. Old kernels write `N/A (no PMA)` where they have none."""
    return as_count(_read_bytes(path))


def as_count(data: bytes) -> int | None:
    return int(data) if data.strip().isdigit() else None


class OpenFiles:
    """Keeps files open that are read often. sysfs gives the present value for each read at 0."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}

    def read(self, path: str) -> bytes:
        try:
            if (descriptor := self._descriptors.get(path)) is None:
                descriptor = self._descriptors[path] = os.open(path, os.O_RDONLY)
            return os.pread(descriptor, _PAGE_BYTES, 0)
        except OSError:  # the device may have been removed, and come back as a new file
            if (descriptor := self._descriptors.pop(path, None)) is not None:
                os.close(descriptor)
            return b""

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    __del__ = close


def list_names(folder: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - a Path for each costs more than the rest
    except OSError:
        return []


def list_folder(folder: Path) -> list[Path]:
    """Entries in natural order: mlx5_2 comes before mlx5_10."""
    return [folder / name for name in sorted(list_names(folder), key=natural_key)]


def natural_key(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name)


def first_match(pattern: str, text: str) -> str | None:
    """The pattern's first group. `^` and `$` match on every line."""
    match = re.search(pattern, text, re.MULTILINE)
    return match[1].strip() if match else None
