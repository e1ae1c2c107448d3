"""Reads the new lines of /dev/kmsg, or of a plain file in its format, without ever waiting."""

import os
import stat
from collections.abc import Iterator

_KMSG_DEVICE = os.makedev(1, 11)
_READ_BYTES = 16384  # more than the longest record


class NotALogError(Exception):
    """The path is a folder, another device, or a file in another format."""


class LogSource:
    def __init__(self, path: str) -> None:
        """Raises OSError or NotALogError."""
        self._path = path
        self._status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
        mode = self._status.st_mode
        self.is_device = stat.S_ISCHR(mode) and self._status.st_rdev == _KMSG_DEVICE
        if not (self.is_device or stat.S_ISREG(mode)):
            raise NotALogError
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._last_read = b""
        self._unfinished = b""

    @property
    def unfinished_line(self) -> str:
        """The end of a plain file, if no newline follows it yet."""
        return self._unfinished.decode(errors="replace")

    def first_lines(self) -> list[str]:
        """Of a plain file only."""
        return os.pread(self._descriptor, _READ_BYTES, 0).decode(errors="replace").splitlines()

    def close(self) -> None:
        os.close(self._descriptor)

    def was_replaced(self) -> bool:
        """Whether a plain file no longer holds what was read from it."""
        if self.is_device:
            return False
        if not os.path.samestat(os.stat(self._path), self._status):  # noqa: PTH116
            return True
        length = len(self._last_read)
        start = os.lseek(self._descriptor, 0, os.SEEK_CUR) - length
        return os.pread(self._descriptor, length, start) != self._last_read

    def new_lines(self) -> Iterator[str]:
        while data := self._read():
            self._last_read = data
            lines, _, rest = (self._unfinished + data).rpartition(b"\n")
            self._unfinished = rest[:_READ_BYTES]
            yield from lines.decode(errors="replace").split("\n")

    def _read(self) -> bytes:
        while True:
            try:
                return os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                return b""
            except BrokenPipeError:
                continue  # the kernel overwrote unread records, and goes on with the oldest left
