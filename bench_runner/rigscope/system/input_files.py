"""Reads users' files piece by piece, so that a large file needs little memory."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rigscope.system import json_stream
from rigscope_exporter.common.errors import UsageError

_BLOCK_BYTES = 1 << 20
_LONGEST_LINE_BYTES = 4 << 20


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[Any, Callable[[], int]]]:
    """The file's bytes, unzipped if needed, and a function that gives the position in it."""
    try:
        with path.open("rb") as raw:
            yield gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw, raw.tell  # noqa: SIM115
    except (OSError, EOFError, zlib.error) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UsageError(f"Cannot read {path}: {cause}.") from None


def _not_utf8(path: Path) -> UsageError:
    return UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """UTF-8 with any line ends, gzipped or not."""
    with open_bytes(path) as (file, _), io.TextIOWrapper(file, "utf-8-sig") as text:
        try:
            yield text
        except UnicodeDecodeError:
            raise _not_utf8(path) from None


def line_blocks(path: Path, progress: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """A log's whole lines, a megabyte at a time. A longer line than 4 MiB loses its start."""
    with open_bytes(path) as (file, position):
        pending = bytearray(file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8))
        # A log may hold stray bytes, so it is not decoded. In UTF-16, it would only seem empty.
        if pending.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise _not_utf8(path)
        try:
            while data := file.read1(_BLOCK_BYTES):
                pending += data
                if len(pending) < _BLOCK_BYTES:
                    continue
                if end := pending.rfind(b"\n") + 1 or pending.rfind(b"\r", 0, -1) + 1:
                    yield bytes(memoryview(pending)[:end])
                del pending[: end or max(0, len(pending) - _LONGEST_LINE_BYTES)]
                if progress:
                    progress(position())
        except (EOFError, zlib.error):
            yield bytes(pending)  # a truncated archive is valid up to here
            raise
        yield bytes(pending)


def json_items(
    path: Path, damaged: Callable[[int, str], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """Each value with its line: those of a file-wide array, or those that follow one another.

    With `damaged`, which is given the line and the fault, a bad line is skipped.
    NaN is read as None.
    """
    with open_text(path) as file:
        yield from json_items_in(file, path, damaged)


def json_items_in(
    file: IO[str], path: Path, damaged: Callable[[int, str], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """The same, for a file that is already open."""

    def refuse(line: int, fault: str) -> None:
        raise UsageError(f"{path}, line {line}: {fault}. Fix or remove it.") from None

    try:
        yield from json_stream.read_items(file, damaged or refuse)
    except json_stream.TooLargeError as error:
        raise UsageError(f"{path}, line {error} is over 64 MiB. Is it JSON?") from None
