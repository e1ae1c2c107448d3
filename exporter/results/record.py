"""The run record: what a runner writes, an exporter stores, and every report reads."""

import json
import math
import re
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

# 1: the first format. Readers keep unknown fields, so adding one needs no new version.
SCHEMA_VERSION = 1

MAX_RECORD_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_METRICS = 200
MAX_LABEL_CHARACTERS = 256

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_METRIC_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")

Status = Literal["ok", "failed", "interrupted"]
_Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARACTERS, pattern=r"^[^\x00]*$")]
_Name = Annotated[_Label, Meta(min_length=1)]
_Time = Annotated[datetime, Meta(tz=True)]


class RecordError(ValueError):
    """Not a valid record. The message names the field."""


class Stat(msgspec.Struct, frozen=True, omit_defaults=True):
    value: float  # a distribution's mean, or the figure itself
    n: Annotated[int, Meta(ge=0)] | None = None
    min: float | None = None
    max: float | None = None
    stdev: float | None = None
    p50: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


class Finding(msgspec.Struct, frozen=True):
    code: _Name
    severity: _Name
    message: str = ""
    evidence: Any = None


class Case(NamedTuple):
    """Runs with the same Case are repeats of one experiment. The fields are label names."""

    hostname: str
    kind: str
    subject: str
    case: str
    variant: str


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    schema_version: int
    run_id: str
    kind: _Name
    subject: _Name
    case: _Label
    variant: _Label | None = None
    hostname: _Name
    status: Status
    error: str | None = None
    started_at: _Time
    ended_at: _Time
    metrics: dict[str, Stat]
    sources: dict[str, _Name] | None = None  # metric: where its figure came from
    group_id: _Label | None = None
    nodes: Annotated[list[_Name], Meta(max_length=4096)] | None = None
    params: dict[str, Any] | None = None
    tags: dict[str, Any] | None = None
    inventory: dict[str, Any] | None = None
    telemetry: dict[str, Any] | None = None
    findings: Annotated[list[Finding], Meta(max_length=200)] | None = None

    @property
    def case_key(self) -> Case:
        return Case(self.hostname, self.kind, self.subject, self.case, self.variant or "")


class Document(NamedTuple):
    """A valid record, and its JSON with the fields that this version does not know."""

    record: Record
    json: bytes


def parse_record(data: bytes) -> Document:
    if len(data) > MAX_RECORD_BYTES:
        raise RecordError("it is over 1 MiB; keep raw samples out of the record")
    return _validate(_load(data))


def parse_records(data: bytes) -> list[Document]:
    """One record, or an array of them."""
    loaded = _load(data)
    if not isinstance(loaded, list):
        return [_validate(loaded)]
    documents = []
    for number, fields in enumerate(loaded, 1):
        try:
            documents.append(_validate(fields))
        except RecordError as error:
            raise RecordError(f"in item {number}, {error}") from None
    return documents


def _load(data: bytes) -> Any:
    try:
        # Unlike msgspec, json takes a BOM and UTF-16, and lets NaN through to be named later.
        return json.loads(data)
    except RecursionError:
        raise RecordError(f"it nests deeper than {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise RecordError(f"it is not JSON: {error}") from None


def _validate(fields: Any) -> Document:
    if not isinstance(fields, dict):
        raise RecordError("it must be one JSON object")
    _check_values(fields, "$", 1)
    if fields.get("schema_version", SCHEMA_VERSION) != SCHEMA_VERSION:
        raise RecordError(
            f"`$.schema_version` must be {SCHEMA_VERSION}; a later one needs an upgrade"
        )
    _check_metrics(fields.get("metrics"))
    record: Record = _convert(fields, Record, "$")
    if not RUN_ID.fullmatch(record.run_id):
        raise RecordError(f"`$.run_id` must match {RUN_ID.pattern}")
    _check_times(record)
    return Document(record, msgspec.json.encode(fields))


def _convert(fields: Any, target: type[Any], path: str) -> Any:
    try:
        return msgspec.convert(fields, target)
    except msgspec.ValidationError as error:
        message = str(error)
        placed = (
            message.replace("`$", f"`{path}") if "`$" in message else f"{message} - at `{path}`"
        )
        raise RecordError(placed) from None


def _check_values(value: Any, path: str, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecordError(f"`{path[:200]}` nests deeper than {MAX_DEPTH} levels")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(key, path, depth)
            _check_values(item, f"{path}.{key}"[:300], depth + 1)
    elif isinstance(value, str):
        if _HALF_CHARACTER.search(value):
            raise RecordError(f"`{path}` holds text that is not valid Unicode")
    elif isinstance(value, int | float) and not (abs(value) < 1e308 and math.isfinite(value)):
        raise RecordError(f"`{path}` is not a finite number; leave an unknown value out")


def _check_metrics(metrics: Any) -> None:
    """One by one, because msgspec does not say which key of a mapping was wrong."""
    if not isinstance(metrics, dict):
        return
    if len(metrics) > MAX_METRICS:
        raise RecordError(f"`$.metrics` may hold {MAX_METRICS} metrics at most")
    for name, stat in metrics.items():
        if not _METRIC_NAME.fullmatch(name):
            raise RecordError(f"`$.metrics` name {name[:100]!r} must match {_METRIC_NAME.pattern}")
        _convert(stat, Stat, f"$.metrics.{name}")


def _check_times(record: Record) -> None:
    for field, time in (("started_at", record.started_at), ("ended_at", record.ended_at)):
        if not 1970 <= time.year < 3000:
            raise RecordError(f"`$.{field}` must lie between the years 1970 and 2999")
    if record.ended_at < record.started_at:
        raise RecordError("`$.ended_at` is before `$.started_at`")
