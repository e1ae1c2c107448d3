"""A temporary copy of a recording's lines, since only its end shows which of them are needed."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import IO

from rigscope.system.files import temporary_file_error


class KeptLines:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends = file, array("q", [0])

    def passing(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Keeps each block on its way to the caller."""
        for block in blocks:
            self._file.write(block)
            lengths = map(len, block.splitlines(keepends=True))
            self._ends.extend(accumulate(lengths, initial=self._ends.pop()))
            yield block

    def line(self, number: int) -> bytes:
        """The first is number 1."""
        self._file.seek(start := self._ends[number - 1])
        return self._file.read(self._ends[number] - start)


@contextmanager
def keeping_lines() -> Iterator[KeptLines]:
    try:
        with tempfile.TemporaryFile() as file:
            yield KeptLines(file)
    except OSError as error:
        raise temporary_file_error(error) from None
