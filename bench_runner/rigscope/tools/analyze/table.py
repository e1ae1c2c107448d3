"""Columns of numbers in temporary files, so that only the columns in use take memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rigscope.system.files import temporary_file_error
from rigscope.tools.analyze.common import Floats, Mask

Rows = Mapping[str, NDArray[Any]]  # some rows of a table, by column

_CHUNK_ROWS = 1 << 16


class Table:
    """Where a row lacks a field, its column has NaN, or zero if it is a column of integers."""

    def __init__(self) -> None:
        self.rows = 0
        self._columns: dict[str, tuple[IO[bytes], np.dtype[Any]]] = {}
        self._files = ExitStack()
        weakref.finalize(self, self._files.close)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A new array, which the caller may change."""
        return self._read(name, 0, self.rows)

    def __setitem__(self, name: str, values: NDArray[Any]) -> None:
        self.rows = len(values)
        self._write(name, 0, values)

    def append(self, part: Rows) -> None:
        count = len(next(iter(part.values())))
        for name in part:
            if name not in self._columns:
                self._write(name, 0, _absent(self.rows, part[name].dtype))
        for name, (_, kind) in self._columns.items():
            self._write(name, self.rows, part[name] if name in part else _absent(count, kind))
        self.rows += count

    def keep(self, which: Mask) -> None:
        for name in self:
            self._write(name, 0, self[name][which])
        self.rows = int(which.sum())

    def for_each_row(self, compute: Callable[[Rows], Floats]) -> Floats:
        """It works on a few rows at a time, so its intermediate values take little memory."""
        result = np.empty(self.rows)
        for start in range(0, self.rows, _CHUNK_ROWS):
            end = min(start + _CHUNK_ROWS, self.rows)
            result[start:end] = compute({name: self._read(name, start, end) for name in self})
        return result

    def _read(self, name: str, start: int, end: int) -> NDArray[Any]:
        file, kind = self._columns[name]
        file.seek(start * kind.itemsize)
        return np.fromfile(file, kind, end - start)

    def _write(self, name: str, start: int, values: NDArray[Any]) -> None:
        try:
            if name not in self._columns:
                new = self._files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
                self._columns[name] = new, values.dtype
            file, kind = self._columns[name]
            file.seek(start * kind.itemsize)
            values.tofile(file)
        except OSError as error:
            raise temporary_file_error(error) from None


def _absent(count: int, kind: np.dtype[Any]) -> NDArray[Any]:
    return np.full(count, 0 if kind.kind == "i" else np.nan, kind)
