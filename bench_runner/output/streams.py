"""Standard output and error that outlive their reader."""

import errno
import io
import os
from typing import Any, TextIO


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            if error.errno not in {errno.EPIPE, errno.EIO}:
                raise
            return len(data)


def forgiving(stream: TextIO) -> TextIO:
    """When `head` has seen enough or the terminal is gone, runs go on and keep their status."""
    buffer = io.BufferedWriter(_Descriptor(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
