"""Reads the files that users bring bit by bit, however large they are and whoever saved them."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from exporter.errors import UsageError

MOST_ITEM_CHARACTERS = 64 << 20

_BLOCK_CHARACTERS = _BLOCK_BYTES = 1 << 20
_LONGEST_LINE_BYTES = 4 << 20
_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")
_CP1252 = "rigscope-cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """What is not UTF-8 was most likely saved by an older Windows editor."""
    bad = cast("UnicodeDecodeError", error)
    return bad.object[bad.start : bad.end].decode("cp1252", "replace"), bad.end


codecs.register_error(_CP1252, _as_cp1252)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, str, Callable[[], int]]]:
    """Its bytes, unzipped if need be; their encoding; and how far into the file we are."""
    try:
        with path.open("rb") as raw:
            file: Any = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
            encoding = json.detect_encoding(start := file.peek(4)[:4])
            # Zeros at its start are a log's hole, left by copytruncate, and no sign of UTF-32.
            yield file, encoding if start.strip(b"\0") else "utf-8", raw.tell
    except (OSError, EOFError, zlib.error) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UsageError(f"Cannot read {path}: {cause}.") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Gzipped or not; UTF-8, UTF-16 or Windows-1252; with any line ends."""
    with _opened(path) as (file, encoding, _), io.TextIOWrapper(file, encoding, _CP1252) as text:
        yield text


def line_blocks(path: Path, progress: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """Whole lines in UTF-8, a megabyte at a time. A longer line than 4 MiB loses its start."""
    with _opened(path) as (file, encoding, position):
        decode, pending = codecs.getincrementaldecoder(encoding)("replace").decode, bytearray()
        try:
            while data := file.read1(_BLOCK_BYTES):
                pending += data if encoding == "utf-8" else decode(data).encode()
                if len(pending) < _BLOCK_BYTES:
                    continue
                if end := pending.rfind(b"\n") + 1 or pending.rfind(b"\r", 0, -1) + 1:
                    yield bytes(memoryview(pending)[:end])
                del pending[: end or max(0, len(pending) - _LONGEST_LINE_BYTES)]
                if progress:
                    progress(position())
        except (EOFError, zlib.error):
            yield bytes(pending)  # a cut archive is good up to there
            raise
        yield bytes(pending)


def json_items(
    path: Path, damaged: Callable[[int, str], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """Each value with its line: those of a file-wide array, or those that follow one another.

    With `damaged`, which is given the line and the fault, a bad line costs only that line.
    """
    decode = json.JSONDecoder().raw_decode
    with open_text(path) as file:
        text, place, line, has_ended = "", 0, 1, False
        in_array: bool | None = None
        while True:
            start = cast("re.Match[str]", _BETWEEN.match(text, place)).end()
            line, place = line + text.count("\n", place, start), start
            if in_array is None and start < len(text):
                in_array = text[start] == "[" and not _is_list_on_each_line(text, start)
                place += in_array
                continue
            if in_array and text.startswith("]", start):
                in_array, place = None, start + 1
                continue
            try:
                item, end = decode(text, start)
            except (ValueError, RecursionError) as error:
                # A value that goes on in the next block is at fault only on this block's last line.
                at = getattr(error, "pos", start)
                if not has_ended and text.find("\n", at) < 0:
                    if len(text) - start > MOST_ITEM_CHARACTERS:
                        raise UsageError(
                            f"{path}, line {line} is over 64 MiB. Is it JSON?"
                        ) from None
                    more = file.read(max(_BLOCK_CHARACTERS, len(text) - start))
                    text, place, has_ended = text[start:] + more, 0, not more
                    continue
                if start == len(text):
                    return
                fault = f"it is not JSON ({getattr(error, 'msg', 'too deep or too long').lower()})"
                if damaged is None:
                    raise UsageError(f"{path}, line {line}: {fault}. Mend or remove it.") from None
                damaged(line, fault)
                place = text.find("\n", start) + 1 or len(text)
                line += 1
                continue
            yield line, item
            line, place = line + text.count("\n", start, end), end


def _is_list_on_each_line(text: str, start: int) -> bool:
    first, _, rest = text[start:].partition("\n")
    return first.rstrip().endswith("]") and rest.lstrip().startswith("[")
