"""Recognises a file's format by the fields of its first rows, and decides how to read its times."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from rigscope.results.tables.cells import decimal_marks
from rigscope.workloads.serving.inputs import field_values
from rigscope.workloads.serving.inputs.conversations import read_messages
from rigscope.workloads.serving.inputs.fields import Columns, choose_fields, listed, plain_name
from rigscope.workloads.serving.inputs.file_rows import Row, Source, row_error, without_nulls
from rigscope.workloads.serving.inputs.turns import DEFAULT_BLOCK_TOKENS
from rigscope_exporter.common.errors import UsageError, did_you_mean


class Format(NamedTuple):
    name: str
    known_by: str  # the fields that a file must have. `a|b` means either.
    time_unit: str | None = None
    block_tokens: int | None = None
    # Whether rows of one session add to a history. None: texts do, and lengths are whole prompts.
    builds_history: bool | None = None
    ignored: tuple[str, ...] = ()  # parts whose usual field means something else here
    skips_empty_replies: bool = False


# The first that fits is used.
_FORMATS = (
    Format("a Bailian trace", "chat_id parent_chat_id input_length", "s", block_tokens=16),
    Format("an Azure trace", "context_tokens generated_tokens"),
    Format(
        "a BurstGPT trace",
        "request_tokens response_tokens log_type|model",
        "s",
        ignored=("model",),  # ChatGPT or GPT-4
        skips_empty_replies=True,  # those requests failed
    ),
    Format("aiperf's multi_turn", "turns session_id|type|delay|text|texts", "ms"),
    Format("aiperf's mooncake_trace", "text_input|payload", "ms", builds_history=True),
    Format("aiperf's mooncake_trace", "input_length session_id|delay", "ms", builds_history=True),
    Format("aiperf's mooncake_trace", "messages delay|assistant_responses", "ms"),
    Format("a Mooncake trace", "input_length|prompt_tokens|input_tokens|input_len hash_ids", "ms"),
    Format("an OpenAI batch file", "body"),
    Format("ShareGPT conversations", "conversations"),
    Format("message lists", "messages|conversation"),
    Format("queries with documents", "documents|passages"),
    Format("instructions with context", "instruction context"),
    Format("Alpaca instructions", "instruction"),
    Format("prompts with context", "context"),
    Format("prompt lengths", "prompt_tokens|input_tokens|input_length|input_len"),
)
_PROMPTS = Format("prompts", "")
_SINGLE_TURN = Format("aiperf's single_turn", "", "ms", builds_history=False)
_SINGLE_TURN_ONLY = {"texts", "sessionid", "delay", "extra"}
_SINGLE_TURN_FIELDS = {"text", "image", "images", "timestamp", "role", "outputlength", "type"}
_BLOCK_SIZES = (DEFAULT_BLOCK_TOKENS, 256, 128, 64, 32, 16)
_ANSWER_FIELDS = {"response", "answer", "output", "completion", "reply"}
_LONGEST_MEAN_GAP_SECONDS = 60  # dated texts that lie further apart are a log, and not a load
_UNITS_IN_NAMES = {"ms": "ms", "s": "s", "seconds": "s"}


class Choices(NamedTuple):
    """What the user said about the file."""

    columns: Columns = ()
    time_unit: str | None = None
    wants_trace: bool = False


class Layout(NamedTuple):
    """All that is needed to read any row of a file."""

    format: Format
    columns: Columns
    time_unit: str | None  # of bare numbers
    block_tokens: int
    decimal_marks: tuple[str, ...]
    is_trace: bool = False
    is_unit_given: bool = False
    has_epoch_times: bool = False  # the first row decides: a long trace in ms also passes 1e9
    log_dates: str | None = None  # the field whose dates are not replayed

    def unit_of(self, title: str) -> str | None:
        """The unit of bare numbers in a field. A name such as `timestamp_ms` may tell it."""
        return (None if self.is_unit_given else _unit_in_name(title)) or self.time_unit


def _unit_in_name(title: str) -> str | None:
    return _UNITS_IN_NAMES.get(plain_name(title).removeprefix("timestamp").removeprefix("delay"))


def request_body(row: Row) -> Row | None:
    """OpenAI's batch files and aiperf can hold a whole request in one field."""
    body = row.get("body") or row.get("payload")
    return without_nulls(body) if isinstance(body, dict) else None


def recognise(source: Source, first_rows: list[tuple[int, Row]], choices: Choices) -> Layout:
    rows = [(line, flat) for line, row in first_rows for flat in _flattened(row)]
    titles = {plain_name(title): title for _, row in rows for title in row}
    _check_columns(source, titles, choices.columns)
    found = _format_of(set(titles), rows, choices.columns)
    columns = tuple((dict.fromkeys(found.ignored, "") | dict(choices.columns)).items())
    parts = [(line, _parts_of(source, line, row, columns)) for line, row in rows]
    block_tokens = found.block_tokens or _block_tokens([part for _, part in parts])
    if not found.block_tokens and block_tokens != DEFAULT_BLOCK_TOKENS:  # so it is not Mooncake's
        found = found._replace(name=f"lengths with blocks of {block_tokens} tokens", time_unit=None)
    marks = decimal_marks(part.get(name) for _, part in parts for name in ("timestamp", "delay"))
    time_field = choose_fields(titles.values(), (*columns, ("prompt", ""))).get("timestamp", "")
    unit = _unit_in_name(time_field)
    times = [_date_seconds(p["timestamp"], marks, unit) for _, p in parts if "timestamp" in p]
    layout = Layout(
        found,
        columns,
        choices.time_unit or found.time_unit,
        block_tokens,
        tuple(marks),
        is_trace=bool(times),
        has_epoch_times=bool(times and times[0] and not choices.time_unit),
        is_unit_given=bool(choices.time_unit),
    )
    is_asked_for = choices.wants_trace or choices.time_unit or "timestamp" in dict(columns)
    if not (is_asked_for or found.time_unit) and _is_chat_log(parts, set(titles), times):
        return _as_chat_log(layout, time_field)
    return layout


def _flattened(row: Row) -> Iterator[Row]:
    """The row with its request's fields, and then each of its turns."""
    yield row | (request_body(row) or {})
    if isinstance(turns := row.get("turns"), list):
        yield from (without_nulls(turn) for turn in turns if isinstance(turn, dict))


def _check_columns(source: Source, titles: dict[str, str], columns: Columns) -> None:
    for part, name in columns:
        if name and plain_name(name) not in titles:
            hint = did_you_mean(name, titles.values()) or f" It has: {listed(titles.values())}."
            raise UsageError(f"{source.path} has no field {name!r} for --column {part}.{hint}")


def _format_of(names: set[str], rows: list[tuple[int, Row]], columns: Columns) -> Format:
    def has(alternatives: str) -> bool:
        return not names.isdisjoint(map(plain_name, alternatives.split("|")))

    is_marked = bool(names & _SINGLE_TURN_ONLY) or rows[0][1].get("type") == "single_turn"
    if is_marked and has("text|texts") and names <= _SINGLE_TURN_FIELDS | _SINGLE_TURN_ONLY:
        return _SINGLE_TURN
    if dict(columns).get("prompt"):
        return _PROMPTS
    found = next((f for f in _FORMATS if all(map(has, f.known_by.split()))), _PROMPTS)
    is_text = found is _FORMATS[-1] and has("prompt|text|question|input|query")
    return _PROMPTS if is_text else found


def _parts_of(source: Source, line: int, row: Row, columns: Columns) -> Row:
    try:
        return {part: row[title] for part, title in choose_fields(row, columns).items()}
    except ValueError as error:
        raise row_error(source, line, error) from None


def _block_tokens(rows: list[Row]) -> int:
    """The block size at which each row has one id for each block."""
    sizes = list(_BLOCK_SIZES)
    for row in rows:
        with suppress(KeyError, ValueError):  # a bad row is reported when it is read
            length = field_values.length_of(row["prompt_tokens"])
            if count := len(field_values.block_ids_of(row["hash_ids"])):
                sizes = [s for s in sizes if length // s <= count <= math.ceil(length / s)]
    return sizes[0] if sizes else DEFAULT_BLOCK_TOKENS


def _is_chat_log(parts: list[tuple[int, Row]], names: set[str], times: list[float | None]) -> bool:
    """Dated texts are a log if they come with their answers, or are too sparse to be a load."""
    rows, dates = [row for _, row in parts], [time for time in times if time is not None]
    if not (times and times[0]) or any("prompt_tokens" in row for row in rows):
        return False
    mean_gap_seconds = (max(dates) - min(dates)) / max(1, len(dates) - 1)
    has_answers = bool(names & _ANSWER_FIELDS) or any(map(_ends_with_reply, rows))
    return has_answers or not 0 < mean_gap_seconds <= _LONGEST_MEAN_GAP_SECONDS


def _date_seconds(value: Any, marks: set[str], unit: str | None) -> float | None:
    """None for a time that counts from the start of a trace."""
    try:
        time = field_values.time_of(value, "timestamp", marks)
    except (ValueError, OverflowError):
        return None
    if isinstance(time, datetime):
        return time.timestamp()
    return field_values.epoch_seconds(time, unit) if isinstance(time, float) else None


def _ends_with_reply(row: Row) -> bool:
    with suppress(KeyError, IndexError, ValueError):
        return bool(read_messages(row["messages"])[-1]["role"] == "assistant")
    return False


def _as_chat_log(layout: Layout, time_field: str) -> Layout:
    """A log's `model` is the one that answered then, so it is not sent either."""
    columns = {"timestamp": "", "model": ""} | dict(layout.columns)
    return layout._replace(columns=tuple(columns.items()), is_trace=False, log_dates=time_field)
