"""Turns each row of a data set into the turns that it stands for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from rigscope.workloads.serving.inputs import field_values
from rigscope.workloads.serving.inputs.conversations import read_tools, role_of
from rigscope.workloads.serving.inputs.field_values import length_of, structure_of
from rigscope.workloads.serving.inputs.fields import REQUEST_FIELDS, choose_fields, listed
from rigscope.workloads.serving.inputs.file_rows import Row, Source, row_error, without_nulls
from rigscope.workloads.serving.inputs.formats import Layout, request_body
from rigscope.workloads.serving.inputs.row_prompts import conversation_turns, prompt_turn
from rigscope.workloads.serving.inputs.turns import Turn

_MOST_ROW_SHAPES = 1000
# rigscope sets these itself, because it must be able to time the reply.
_RESERVED_FIELDS = {"model", "prompt", "messages", "input", "stream", "stream_options", "n"}
_LENGTH_FIELDS = ("max_tokens", "max_completion_tokens")
_EXTRA_PARTS = frozenset({"extra", *REQUEST_FIELDS})
_SESSION_PARTS = {"model", "output_tokens", *_EXTRA_PARTS}


class Entry(msgspec.Struct, gc=False):
    """One row. Its times still count from the file's own origin."""

    line: int
    turns: list[Turn]
    joins: str | None = None  # the id of the session, or of the request, that it follows
    own_id: str | None = None  # the id by which a later row can follow it
    is_later_turn: bool = False  # the row itself says so


class _SkippedRowError(Exception):
    """Its argument says which rows, in words that can follow a number."""


class EntryReader:
    """Reads the rows of one file, and notes what it leaves out."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._source, self._layout = source, layout
        self._fields_by_shape: dict[tuple[object, ...], dict[str, str]] = {}
        self._units: dict[str, str] = {}
        self.titles: dict[str, None] = {}  # in the order of the file
        self.used_titles: set[str] = set()
        self.skipped: Counter[str] = Counter()
        self.time_unit: str | None = None  # of the bare numbers that were read

    def read(self, rows: Iterable[tuple[int, Row]]) -> Iterator[Entry]:
        for line, row in rows:
            try:
                yield self._entry(line, row)
            except _SkippedRowError as skipped:
                self.skipped[str(skipped)] += 1
            except (ValueError, OverflowError, RecursionError) as error:
                raise row_error(self._source, line, error) from None

    def _entry(self, line: int, row: Row) -> Entry:
        if body := request_body(row):
            row = {k: v for k, v in row.items() if k not in {"body", "payload"}} | body
        fields = self._fields(row, is_turn=False)
        parts = {part: row[title] for part, title in fields.items()}
        if body:
            self._add_rest_of_body(parts, body, fields)
        if "turns" in parts or _lists_turns(parts, fields):
            return Entry(line, self._listed_turns(parts, fields))
        entry = Entry(line, self._turns(parts, fields, is_request=bool(body)))
        if "parent_chat_id" in parts:
            entry.joins, entry.own_id = str(parts["parent_chat_id"]), str(parts.get("chat_id"))
            entry.is_later_turn = not entry.joins.startswith("-")
        elif parts.get("session", "") != "" and len(entry.turns) == 1:
            entry.joins = entry.own_id = str(parts["session"])
        if entry.own_id:
            entry.turns[0].carries_history = self._builds_history(parts, is_request=bool(body))
        return entry

    def _fields(self, row: Row, *, is_turn: bool) -> dict[str, str]:
        if (fields := self._fields_by_shape.get(shape := (is_turn, *row))) is None:
            fields = choose_fields(row, self._layout.columns)
            if not (is_turn or "session" in fields):  # there is no earlier reply to wait for
                fields.pop("delay", None)
            if len(self._fields_by_shape) < _MOST_ROW_SHAPES:
                self._fields_by_shape[shape] = fields
                self.titles |= dict.fromkeys(row)
                self.used_titles.update(fields.values())
        return fields

    def _add_rest_of_body(self, parts: Row, body: Row, fields: dict[str, str]) -> None:
        known = {*fields.values(), *_RESERVED_FIELDS, *_LENGTH_FIELDS, *REQUEST_FIELDS}
        rest = {name: value for name, value in body.items() if name not in known}
        parts["extra"] = rest | _object(parts.get("extra", {}))
        self.used_titles.update(rest.keys() & self.titles.keys())

    def _builds_history(self, parts: Row, *, is_request: bool) -> bool:
        if is_request or "messages" in parts or "request" in parts:
            return parts.get("assistant_responses") == "live"
        builds = self._layout.format.builds_history
        return "prompt" in parts if builds is None else builds

    def _listed_turns(self, parts: Row, fields: dict[str, str]) -> list[Turn]:
        """Each turn is a text or a row of its own. What the session sets applies to all turns."""
        items = structure_of(parts.pop("turns", None) or parts.pop("prompt", None), "turns")
        if not (
            isinstance(items, list) and items and all(isinstance(i, str | dict) for i in items)
        ):
            raise ValueError("`turns` must be a list of texts or objects, and not empty")
        turns = []
        for item in items:
            row = {"prompt": item} if isinstance(item, str) else without_nulls(item)
            own = {"prompt": "prompt"} if isinstance(item, str) else self._fields(row, is_turn=True)
            merged = parts | {part: row[title] for part, title in own.items()}
            if role_of(merged.get("role")) != "assistant":
                turns += self._turns(merged, fields | own, is_request=True)
                parts = {part: value for part, value in parts.items() if part in _SESSION_PARTS}
        if not turns:
            raise _SkippedRowError("conversations in which the user says nothing")
        return turns

    def _turns(self, parts: Row, fields: dict[str, str], *, is_request: bool) -> list[Turn]:
        if "prompt_tokens" in parts:
            turns = [self._length_turn(parts)]
        else:
            turns = self._text_turns(parts, is_request=is_request)
        if "model" in parts or not _EXTRA_PARTS.isdisjoint(parts):
            self._add_request_fields(turns, parts)
        if "timestamp" in parts:
            turns[0].at_seconds = self._seconds(parts, fields, "timestamp")
        if "delay" in parts:
            turns[0].delay_seconds = self._seconds(parts, fields, "delay")
        return turns

    def _length_turn(self, parts: Row) -> Turn:
        turn = Turn(
            prompt_tokens=length_of(parts["prompt_tokens"], least=0),
            block_tokens=self._layout.block_tokens,
        )
        if "output_tokens" in parts:
            length = length_of(parts["output_tokens"], least=0)
            if not length and self._layout.format.skips_empty_replies:
                raise _SkippedRowError("requests that failed when the trace was recorded")
            turn.output_tokens = length or 1  # the server still had to read the prompt
        if not turn.prompt_tokens:
            raise _SkippedRowError("requests with a prompt of 0 tokens")
        if "hash_ids" in parts:
            turn.block_ids = field_values.block_ids_of(parts["hash_ids"])
        return turn

    def _text_turns(self, parts: Row, *, is_request: bool) -> list[Turn]:
        folder = self._source.path.parent
        if _lists_messages(parts.get("prompt")):
            parts = parts | {"request": parts["prompt"]}
        if "messages" in parts or "request" in parts:
            turns = conversation_turns(parts, folder, is_request=is_request)
        elif "prompt" not in parts:
            raise ValueError(
                "it has no `prompt`, `messages` or `prompt_tokens`, or that field is empty. "
                f"The fields with values so far are {listed(self.titles)}. "
                "If one holds the prompt, add --column prompt=NAME"
            )
        elif role_of(parts.get("role")) == "assistant":
            raise _SkippedRowError("rows that hold a reply")
        else:
            turns = [prompt_turn(parts, folder)]
        if not turns:
            raise _SkippedRowError("conversations in which the user says nothing")
        if "output_tokens" in parts:
            for turn in turns:
                turn.output_tokens = length_of(parts["output_tokens"])
        return turns

    def _add_request_fields(self, turns: list[Turn], parts: Row) -> None:
        extra = {name: self._field(name, parts[name]) for name in REQUEST_FIELDS if name in parts}
        extra |= _object(parts.get("extra", {}))
        limits = [length_of(extra.pop(name)) for name in _LENGTH_FIELDS if name in extra]
        model = str(extra.get("model") or parts.get("model", "")).strip()
        extra = {k: v for k, v in extra.items() if v is not None and k not in _RESERVED_FIELDS}
        for turn in turns:
            turn.model, turn.extra_fields = model or None, extra
            turn.output_tokens = limits[0] if limits else turn.output_tokens

    def _field(self, name: str, value: Any) -> Any:
        if name == "tools":
            return read_tools(value)
        if name in {"temperature", "top_p"}:
            return field_values.sampling_number_of(value, name)
        if self._source.container == "JSON" or not isinstance(value, str):
            return value
        return structure_of(value, name) if value.startswith(("{", '["')) else value

    def _seconds(self, parts: Row, fields: dict[str, str], part: str) -> float:
        layout = self._layout
        time = field_values.time_of(parts[part], part, layout.decimal_marks)
        if part == "delay" and (isinstance(time, datetime) or str(time).startswith("-")):
            raise ValueError(f"the delay must be 0 or more, not {str(parts[part])[:40]!r}")
        if not isinstance(time, float):
            return time.timestamp() if isinstance(time, datetime) else time.total_seconds()
        if part == "timestamp" and layout.has_epoch_times:
            if (seconds := field_values.epoch_seconds(time)) is None:
                raise ValueError(
                    f"the timestamp {time:g} is not a date, as the first one is. "
                    "If none of them is a date, add --time-unit"
                )
            return seconds
        if not (unit := self._units.get(title := fields[part]) or layout.unit_of(title)):
            raise ValueError(
                f"the numbers in `{listed([title])}` may be seconds or milliseconds. "
                "Add --time-unit s, or --time-unit ms (which aiperf uses)"
            )
        self._units[title] = self.time_unit = unit
        return time / field_values.UNITS_PER_SECOND[unit]


def _lists_turns(parts: Row, fields: dict[str, str]) -> bool:
    """A list of prompts is a session, as in MT-Bench. But `input` and `texts` list inputs."""
    value = parts.get("prompt")
    if not (isinstance(value, list) and value and isinstance(value[0], str)):
        return False
    return fields["prompt"].lower() not in {"input", "texts"}


def _lists_messages(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(i, dict) and "role" in i for i in value)


def _object(value: Any) -> Row:
    if not isinstance(found := structure_of(value, "extra"), dict):
        raise ValueError("`extra` must be an object. To leave it out, add --column extra=")  # noqa: TRY004 - bad input
    return found
