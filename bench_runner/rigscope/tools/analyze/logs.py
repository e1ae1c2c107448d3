"""Reads server logs into a table for each role, a block at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigscope.tools.analyze import grammar, limits
from rigscope.tools.analyze.common import Floats, Json, Warnings, to_floats
from rigscope.tools.analyze.grammar import LOGGED_AT, RID, ROLES, ROOM, Shape, shape_of
from rigscope.tools.analyze.server_args import args_in_log
from rigscope.tools.analyze.table import Rows, Table

_LONGEST_SECONDS = 86_400  # with an unset timestamp, a duration counts from 1970 or from boot
_MOST_SHAPES_IN_A_BLOCK = 64
_FOLDED = re.compile(rb"\[repeated (\d+)x across cluster\]")
_CUT_STAMP = re.compile(rb"(?:entry_time|start|start_time)=\d*(?:\.\d{0,2})?$")
_CUT = "left out, because it is incomplete or damaged"
_IMPOSSIBLE = "left out, because a duration is negative or impossibly long"


class Logs:
    def __init__(self, warnings: Warnings) -> None:
        self._warnings = warnings
        self._tables: dict[str, Table] = defaultdict(Table)
        self.left_out: Counter[str] = Counter()
        self.server_args: dict[str, Json] = {}  # by file

    def read(self, path: Path, name: str, progress: Callable[[int], None]) -> None:
        self._name, self._first_line = name, 1

        def warn(problem: str) -> None:
            self._warnings.add(f"{problem} What came before line {self._first_line:,} is used.")

        for block in limits.blocks_of(path, "logs", progress, warn):
            self._block = block
            self._read_block(block)
            self._first_line += block.count(b"\n")
        self._block = b""

    def tables(self) -> dict[str, Table]:
        return {role: self._tables[role] for role in ROLES if role in self._tables}

    def _read_block(self, block: bytes) -> None:
        if self._name not in self.server_args and (args := args_in_log(block)):
            self.server_args[self._name] = args
        marker = grammar.MARKER
        lines = list(_lines_with(marker, block))
        if not lines:
            return
        wanted = b"".join(lines)
        if wanted.find(b"x across cluster]") >= 0:
            self.left_out["folded_by_ray"] += sum(map(int, _FOLDED.findall(wanted)))
        if block.endswith(lines[-1]) and _CUT_STAMP.search(lines[-1]):
            self._leave_out(lines.pop(), "cut", _CUT)
        if wanted.count(marker) > len(lines):
            lines = [part for line in lines for part in self._split_joined(line)]
        self._read_lines(lines)

    def _split_joined(self, line: bytes) -> list[bytes]:
        """Two ranks may write into one line."""
        starts = [head.start() for head in grammar.HEAD.finditer(line)][1:]
        return [line[a:b] for a, b in zip([0, *starts], [*starts, len(line)], strict=True)]

    def _read_lines(self, lines: list[bytes]) -> None:
        lines.reverse()
        shapes = 0
        while lines:
            line = lines.pop()
            if shape := shape_of(line):
                shapes += 1
                if shapes > _MOST_SHAPES_IN_A_BLOCK:  # trying each on all would be quadratic
                    self._keep(shape, [line], [shape.pattern.match(line)])
                    continue
                lines.append(line)
                matches = list(map(shape.pattern.match, lines))
                self._keep(shape, list(compress(lines, matches)), matches)
                lines = [line for line, match in zip(lines, matches, strict=True) if not match]
            elif grammar.HEAD.search(line):
                if re.search(rb"type=(?:invalid|unknown)\)", line, re.IGNORECASE):
                    self.left_out["other_types"] += 1
                else:
                    self._leave_out(line, "cut", _CUT)

    def _keep(
        self, shape: Shape, lines: list[bytes], matches: Sequence[re.Match[bytes] | None]
    ) -> None:
        if shape.role not in ROLES:
            self.left_out["other_types"] += len(lines)
            return
        texts = zip(*map(re.Match.groups, filter(None, matches)), strict=True)
        table: dict[str, NDArray[Any]] = {}
        is_possible = is_request = np.ones(len(lines), bool)
        for (name, unit), column in zip(shape.columns, texts, strict=True):
            if name == RID:
                is_request = np.array([not rid.startswith(b"HEALTH_CHECK") for rid in column])
            if name in {RID, ROOM}:
                table[name] = np.fromiter(map(hash, column), np.int64, len(column))
                if name == ROOM and b"None" in column:
                    table[name][table[name] == hash(b"None")] = 0
            else:
                table[name] = _moments(column) if name == LOGGED_AT else to_floats(column) * unit
            if is_duration(name):
                is_possible = is_possible & (table[name] >= 0) & (table[name] <= _LONGEST_SECONDS)
        self.left_out["health_checks"] += int((~is_request).sum())
        for line in compress(reversed(lines), (is_request & ~is_possible)[::-1].tolist()):
            self._leave_out(line, "impossible", _IMPOSSIBLE)
        if (kept := is_request & is_possible).any():
            self._append(shape.role, {name: column[kept][::-1] for name, column in table.items()})

    def _append(self, role: str, part: Rows) -> None:
        table, what = self._tables[role], f"in its {role} lines"
        limits.check_count(len({*table, *part}), limits.MOST_FIELDS, "logs/", f"fields {what}")
        table.append(part)
        limits.check_count(table.rows, limits.MOST_REQUEST_LINES, "logs/", f"requests {what}")

    def _leave_out(self, line: bytes, kind: str, what: str) -> None:
        self.left_out[kind] += 1
        number = 0
        if self._warnings.has_room(self._name, what):
            at = re.search(re.escape(line) + rb"(?:[\r\n]|$)", self._block)
            number = self._block.count(b"\n", 0, at.start() if at else self._block.find(line))
        self._warnings.at(self._name, self._first_line + number, what)


def _lines_with(marker: bytes, block: bytes) -> Iterator[bytes]:
    """Without splitting the block: most of a log's lines are of no use here."""
    find, rfind, end = block.find, block.rfind, 0
    while (at := find(marker, end)) >= 0:
        start, end = rfind(b"\n", 0, at) + 1, find(b"\n", at) + 1 or len(block)
        line = block[start:end].rstrip(b"\r\n")
        if line.find(b"\r") < 0:
            yield line
        else:  # after a progress bar
            yield from (part for part in line.split(b"\r") if marker in part)


def is_duration(column: str) -> bool:
    return not column.startswith("#")


def _moments(texts: Sequence[bytes | None]) -> Floats:
    """Seconds on the log's own clock, as if that were UTC."""
    seconds: dict[bytes | None, float] = dict.fromkeys(texts, np.nan)
    for text in filter(None, seconds):
        with suppress(ValueError):
            seconds[text] = np.datetime64(text.decode(), "ms").astype(np.int64) / 1000
    return np.fromiter(map(seconds.__getitem__, texts), float, len(texts))
