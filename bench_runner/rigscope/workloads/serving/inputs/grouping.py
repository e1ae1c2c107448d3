"""Joins the rows of each session and sorts a trace by time, within a bounded window of rows."""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from rigscope.workloads.serving.inputs.entries import Entry
from rigscope.workloads.serving.inputs.file_rows import Source, row_error
from rigscope.workloads.serving.inputs.turns import Session, Turn

_REMEMBERED_SESSIONS = 200_000
_BYTES_PER_BLOCK_ID = 32
_ALL_OR_NONE = "give every request a timestamp, or none"


class Amount(NamedTuple):
    rows: int
    bytes: int


def size_of(turns: list[Turn]) -> int:
    """Roughly the bytes that their content needs in memory."""
    size = 0
    for turn in turns:
        size += len(turn.text or "") + _BYTES_PER_BLOCK_ID * len(turn.block_ids)
        if turn.messages or turn.documents or turn.extra_fields:
            size += (
                len(msgspec.json.encode((turn.messages, turn.documents, turn.extra_fields))) - 10
            )
    return size


class _Waiting(msgspec.Struct, gc=False):
    session: Session
    line: int
    start: float
    own_id: str | None = None
    rows: int = 0
    size: int = 0


class Grouper:
    """One pass. A session is complete once a full window of other rows has been read."""

    def __init__(self, source: Source, window: Amount, *, is_trace: bool) -> None:
        self._source, self._window, self._is_trace = source, window, is_trace
        self._queue: list[tuple[float, int, _Waiting]] = []  # a heap
        self._order = itertools.count()
        self._open: dict[str, _Waiting] = {}
        self._sent: OrderedDict[int, None] = OrderedDict()  # the hashes of the latest ids
        self._rows = self._size = 0
        self._origin: float | None = None
        self._latest = 0.0

    def sessions(self, entries: Iterable[Entry]) -> Iterator[Session]:
        most_rows, most_bytes = self._window
        for entry in entries:
            self._add(entry)
            while self._rows > most_rows or self._size > most_bytes:
                yield self._take()
        while self._rows:
            yield self._take()

    def _add(self, entry: Entry) -> None:
        time = entry.turns[0].at_seconds
        if not self._is_trace and any(turn.at_seconds is not None for turn in entry.turns):
            raise row_error(self._source, entry.line, _ALL_OR_NONE)
        if entry.joins and (waiting := self._open.pop(entry.joins, None)):
            waiting.session.turns += entry.turns
            if time is not None and time < waiting.start:
                waiting.start = time
                heapq.heappush(self._queue, (time, next(self._order), waiting))
        else:
            waiting = self._start_session(entry)
        if entry.own_id:
            waiting.own_id, self._open[entry.own_id] = entry.own_id, waiting
        size = size_of(entry.turns)
        waiting.rows, waiting.size = waiting.rows + 1, waiting.size + size
        self._rows, self._size = self._rows + 1, self._size + size

    def _start_session(self, entry: Entry) -> _Waiting:
        first = entry.turns[0]
        was_sent = entry.joins is not None and hash(entry.joins) in self._sent
        if was_sent and (first.carries_history or first.at_seconds is None):
            fault = (
                "it is too far from the first row of its session. "
                "Sort the file so that each session's rows are together"
            )
            raise row_error(self._source, entry.line, fault)
        if self._is_trace and first.at_seconds is None:
            raise row_error(self._source, entry.line, _ALL_OR_NONE)
        session = Session(entry.turns, was_sent or entry.is_later_turn)
        waiting = _Waiting(session, entry.line, first.at_seconds or 0)
        heapq.heappush(self._queue, (waiting.start, next(self._order), waiting))
        return waiting

    def _take(self) -> Session:
        # A session whose start moved is in the queue twice, and is empty the second time.
        while not (waiting := heapq.heappop(self._queue)[2]).rows:
            pass
        self._rows, self._size = self._rows - waiting.rows, self._size - waiting.size
        waiting.rows = 0
        if waiting.own_id:
            self._open.pop(waiting.own_id, None)
            self._sent[hash(waiting.own_id)] = None
            if len(self._sent) > _REMEMBERED_SESSIONS:
                self._sent.popitem(last=False)
        if self._is_trace:
            self._count_from_origin(waiting)
        waiting.session.turns[0].delay_seconds = None  # there is no reply to wait for
        return waiting.session

    def _count_from_origin(self, waiting: _Waiting) -> None:
        if self._origin is None:
            self._origin = self._latest = waiting.start
        if waiting.start < self._latest:
            fault = "it is earlier than requests far above it. Sort the file by time"
            raise row_error(self._source, waiting.line, fault)
        self._latest, turns = waiting.start, waiting.session.turns
        if len(turns) > 1 and all(turn.at_seconds is not None for turn in turns):
            turns.sort(key=lambda turn: turn.at_seconds or 0)
        for turn in turns:
            if turn.at_seconds is not None:
                turn.at_seconds = round(turn.at_seconds - self._origin, 6)
