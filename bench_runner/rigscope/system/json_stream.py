"""Reads JSON lines with msgspec, and arrays and values of several lines with ijson.

The code around the two libraries adds what they lack: line numbers, skipping a damaged line,
limits on size and depth, and the NaN and Infinity that Python writes.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import IO, Any

import ijson
import msgspec

Pieces = Iterator[tuple[int, str]]  # a line's number, and that line or a part of it
Items = Iterator[tuple[int, Any]]

_PIECE_CHARACTERS = 1 << 20
_MOST_ITEM_CHARACTERS = 64 << 20
_MOST_DEPTH = 200
_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_LIST_ON_EACH_LINE = re.compile(r"[^\n]*\][ \t]*\n\s*\[")
_PADDING = " \t\n,\ufeff\x1a"  # what is left between the lines of files that were joined

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_UP_TO_LAST_STRING = re.compile(rf'(?:[^"]*+{_STRING})*+(?:[^"]*,)?')
# Python writes these, and ijson refuses them.
_CONSTANTS = {"NaN": "null", "Infinity": "1e999"}
_CONSTANT = re.compile(rf'{_STRING}|".*|NaN|Infinity')
_LONE_SURROGATE = re.compile(r"\\(?i:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)")


class TooLargeError(Exception):
    """Its argument is the line number."""


class _NotJsonError(Exception):
    def __init__(self, line: int, cause: object) -> None:
        words = re.sub(r"^.*? error: ", "", str(cause).partition("\n")[0]).rstrip(".")
        self.line, self.fault = line, f"it is not JSON ({words[:80]})"


def read_items(file: IO[str], damaged: Callable[[int, str], None]) -> Items:
    pieces = _pieces(file)
    head = list(itertools.islice(pieces, 2))
    start, pieces = "".join(text for _, text in head).lstrip(), itertools.chain(head, pieces)
    if start.startswith("[") and not _LIST_ON_EACH_LINE.match(start):
        try:
            yield from _Parser(is_array=True).items(pieces)
        except _NotJsonError as error:  # the rest of the file is then read line by line
            damaged(error.line, error.fault)
    yield from _line_items(_whole_lines(pieces), damaged)


def _pieces(file: IO[str]) -> Pieces:
    """The lines that are not blank. A long line comes in parts, which end between values."""
    line, rest = 1, ""
    while more := file.readline(max(_PIECE_CHARACTERS, len(rest))):
        text, end = rest + more, None
        if not text.endswith("\n") and (whole := _UP_TO_LAST_STRING.match(text)):
            end = whole.end()
        text, rest = (text, "") if end is None else (text[:end], text[end:])
        if len(rest) > _MOST_ITEM_CHARACTERS:
            raise TooLargeError(line)
        if text.strip():
            yield line, text
        line += end is None
    if rest.strip():
        yield line, rest


def _line_items(lines: Pieces, damaged: Callable[[int, str], None]) -> Items:
    while found := next(lines, None):
        line, text = found
        if not (bare := text.strip(_PADDING)):
            continue
        try:
            items = [(line, msgspec.json.decode(bare))]
        except (ValueError, RecursionError):  # NaN, several values, a value's start, or damage
            lines, following = itertools.tee(lines)
            try:
                first = [(line, text.lstrip(_PADDING))]
                items = list(_Parser(is_array=False).items(itertools.chain(first, following)))
                lines = following
            except _NotJsonError as error:
                damaged(line, error.fault)
                items = []
            del following  # or it would keep every later line in memory
        yield from items


def _whole_lines(parts: Pieces) -> Pieces:
    for line, own in itertools.groupby(parts, operator.itemgetter(0)):
        text = ""
        for _, part in own:
            if len(text := text + part) > _MOST_ITEM_CHARACTERS:
                raise TooLargeError(line)
        yield line, text


class _Parser:
    """Unlike `ijson.items`, it knows line numbers, and deep nesting cannot exhaust the memory."""

    def __init__(self, *, is_array: bool) -> None:
        self._events, self._item = ijson.sendable_list(), ijson.ObjectBuilder()
        self._bracket = "start_array" if is_array else None  # the next event outside any item
        self._depth = self._line = self._item_line = self._item_characters = 0

    def items(self, pieces: Pieces) -> Items:
        """Outside an array, it stops at the first line end at which no value is open."""
        parser = ijson.basic_parse_coro(self._events, multiple_values=True)
        try:
            for self._line, text in pieces:
                parser.send(_strict(text).encode())
                yield from self._finished_items()
                self._item_characters += len(text)
                if self._depth and self._item_characters > _MOST_ITEM_CHARACTERS:
                    raise TooLargeError(self._item_line)
                if not (self._depth or self._bracket):
                    break
            parser.close()
        except ijson.JSONError as error:
            yield from self._finished_items()
            raise _NotJsonError(self._line, error) from None
        except UnicodeDecodeError:  # it comes from reading the file, and has its own message
            raise
        except (ValueError, ArithmeticError, SystemError):  # ijson raises the last at 4,300 digits
            raise _NotJsonError(self._line, "it has an invalid number or character") from None

    def _finished_items(self) -> Items:
        for event, value in self._events:
            if not self._depth:
                if event == self._bracket:
                    self._bracket = "end_array" if event == "start_array" else "start_array"
                    continue
                self._item = ijson.ObjectBuilder()
                self._item_line, self._item_characters = self._line, 0
            self._item.event(event, float(value) if isinstance(value, Decimal) else value)
            self._depth += _DEPTH_CHANGES.get(event, 0)
            if self._depth > _MOST_DEPTH:
                raise _NotJsonError(self._line, "it nests too deeply")
            if not self._depth:
                yield self._item_line, self._item.value
        self._events.clear()


def _strict(text: str) -> str:
    if "NaN" in text or "Infinity" in text:
        text = _CONSTANT.sub(lambda match: _CONSTANTS.get(match[0], match[0]), text)
    return _LONE_SURROGATE.sub(lambda match: match[0] if match[1] else "?", text)
