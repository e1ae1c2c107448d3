"""Feeds JSON text to msgspec and ijson, and keeps count of the lines for error messages."""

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
_PADDING = " \t\n,\ufeff\x1a"  # what is left between the lines of files that were joined

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_UP_TO_LAST_STRING = re.compile(rf'(?:[^"]*+{_STRING})*+(?:[^"]*,)?')
# Python writes these, and ijson refuses them.
_CONSTANTS = {"NaN": "null", "Infinity": "1e999"}
_CONSTANT = re.compile(rf'{_STRING}|".*|NaN|Infinity')
_HALF_CHARACTER = re.compile(r"\\(?i:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)")


class TooLargeError(Exception):
    """Its argument is the line."""


class _NotJsonError(Exception):
    def __init__(self, line: int, cause: object) -> None:
        words = re.sub(r"^.*? error: ", "", str(cause).partition("\n")[0]).rstrip(".")
        self.line, self.fault = line, f"it is not JSON ({words[:80]})"


def pieces(file: IO[str]) -> Pieces:
    """The lines that are not blank. A long one comes in parts, which are never cut in a value."""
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


def array_items(parts: Pieces, damaged: Callable[[int, str], None]) -> Items:
    parser = _Parser(unpacks_arrays=True)
    try:
        for line, text in parts:
            yield from parser.feed(line, text)
        parser.finish()
    except _NotJsonError as error:
        damaged(error.line, error.fault)
        yield from line_items(parts, damaged)


def line_items(parts: Pieces, damaged: Callable[[int, str], None]) -> Items:
    decode, lines = msgspec.json.Decoder().decode, _whole_lines(parts)
    while found := next(lines, None):
        line, text = found
        if not (bare := text.strip(_PADDING)):
            continue
        try:
            items = [(line, decode(bare))]
        except (ValueError, RecursionError):  # NaN, several values, a value's start, or damage
            lines, following = itertools.tee(lines)
            try:
                items = list(_values_from(line, text.lstrip(_PADDING), following))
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


def _values_from(line: int, text: str, following: Pieces) -> Items:
    """Up to the first line end at which no value is open."""
    parser = _Parser(unpacks_arrays=False)
    yield from parser.feed(line, text)
    while parser.depth and (found := next(following, None)):
        yield from parser.feed(*found)
    parser.finish()


class _Parser:
    """Unlike `ijson.items`, it knows lines, and deep nesting cannot exhaust the memory."""

    def __init__(self, *, unpacks_arrays: bool) -> None:
        self.depth = 0  # inside the current item
        self._events = ijson.sendable_list()
        self._parser = ijson.basic_parse_coro(self._events, multiple_values=True)
        self._bracket = "start_array" if unpacks_arrays else None  # the next one that is no item's
        self._item = ijson.ObjectBuilder()
        self._line = self._item_line = self._item_characters = 0

    def feed(self, line: int, text: str) -> Items:
        self._line, fault = line, None
        try:
            self._parser.send(_strict(text).encode())
        except ijson.JSONError as error:
            fault = _NotJsonError(line, error)
        except (ValueError, ArithmeticError, SystemError):  # the last is ijson's, at 4,300 digits
            raise _NotJsonError(line, "it has an odd number or character") from None
        yield from self._finished_items()
        if fault:
            raise fault
        self._item_characters += len(text)
        if self.depth and self._item_characters > _MOST_ITEM_CHARACTERS:
            raise TooLargeError(self._item_line)

    def finish(self) -> None:
        try:
            self._parser.close()
        except (ijson.JSONError, ValueError, ArithmeticError):
            raise _NotJsonError(self._line, "it ends too early") from None

    def _finished_items(self) -> Items:
        for event, value in self._events:
            if not self.depth:
                if event == self._bracket:
                    self._bracket = "end_array" if event == "start_array" else "start_array"
                    continue
                self._item = ijson.ObjectBuilder()
                self._item_line, self._item_characters = self._line, 0
            self._item.event(event, float(value) if isinstance(value, Decimal) else value)
            self.depth += _DEPTH_CHANGES.get(event, 0)
            if self.depth > _MOST_DEPTH:
                raise _NotJsonError(self._line, "it nests too deeply")
            if not self.depth:
                yield self._item_line, self._item.value
        self._events.clear()


def _strict(text: str) -> str:
    if "NaN" in text or "Infinity" in text:
        text = _CONSTANT.sub(lambda match: _CONSTANTS.get(match[0], match[0]), text)
    return _HALF_CHARACTER.sub(lambda match: match[0] if match[1] else "?", text)
