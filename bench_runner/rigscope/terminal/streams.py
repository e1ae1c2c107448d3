"""Standard output and error that keep working after their reader has gone."""

import errno
import io
import os
from typing import Any, TextIO

from rigscope_exporter.common.errors import UsageError

_STDERR = 2  # losing the notes is no reason to stop


class _Descriptor(io.FileIO):
    _has_failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else os.write(self.fileno(), data)
        except OSError as error:
            self._has_failed = True  # or Python would try again as it ends, with a traceback
            if error.errno in {errno.EPIPE, errno.EIO} or self.fileno() == _STDERR:
                return len(data)
            raise UsageError(
                f"Cannot write the output: {error.strerror}. Send it elsewhere."
            ) from None


def forgiving(stream: TextIO) -> TextIO:
    """When `head` has seen enough or the terminal is gone, runs go on and keep their status."""
    buffer = io.BufferedWriter(_Descriptor(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
