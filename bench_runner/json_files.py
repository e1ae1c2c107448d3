"""Reads the values in a JSON or JSONL file one by one, however large it is and whoever saved it."""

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

_BLOCK_CHARACTERS = 1 << 20
_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")
_CP1252 = "rigscope-cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """What is not UTF-8 was most likely saved by an older Windows editor."""
    bad = cast("UnicodeDecodeError", error)
    return bad.object[bad.start : bad.end].decode("cp1252", "replace"), bad.end


codecs.register_error(_CP1252, _as_cp1252)


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Gzipped or not; UTF-8, UTF-16 or Windows-1252; with any line ends."""
    try:
        with path.open("rb") as raw:
            file: Any = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
            encoding = json.detect_encoding(file.peek(4)[:4])
            with io.TextIOWrapper(file, encoding, _CP1252) as text:
                yield text
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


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
