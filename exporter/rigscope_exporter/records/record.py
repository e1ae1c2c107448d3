"""The run record: what a runner writes, an exporter stores, and every report reads."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta

from rigscope_exporter.records.validation import (
    Label,
    Name,
    RecordError,
    check_object,
    convert,
    load_json,
)

# 1: the first format. Readers keep unknown fields, so adding one needs no new version.
SCHEMA_VERSION = 1

MAX_RECORD_BYTES = 1 << 20
MAX_METRICS = 200
MAX_FINDINGS = 200

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_METRIC_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}")


Status = Literal["ok", "failed", "interrupted"]
_Time = Annotated[datetime, Meta(tz=True)]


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
    code: Name
    severity: Name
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
    kind: Name
    subject: Name
    case: Label
    variant: Label | None = None
    hostname: Name
    status: Status
    error: str | None = None
    exit_status: int | None = None  # of a watched command
    started_at: _Time
    ended_at: _Time
    metrics: dict[str, Stat]
    sources: dict[str, Name] | None = None  # metric: where its figure came from
    group_id: Label | None = None
    nodes: Annotated[list[Name], Meta(max_length=4096)] | None = None
    params: dict[str, Any] | None = None
    tags: dict[str, Any] | None = None
    inventory: dict[str, Any] | None = None
    telemetry: dict[str, Any] | None = None
    findings: Annotated[list[Finding], Meta(max_length=MAX_FINDINGS)] | None = None
    limit: Any = None  # read it with `limit_of`: in an old record, it may hold anything
    accepted_as_base: bool | None = None  # the base of `compare --history` starts anew here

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
    return _validate(load_json(data))


def parse_records(data: bytes) -> list[Document]:
    """One record, or an array of them."""
    loaded = load_json(data)
    if not isinstance(loaded, list):
        return [_validate(loaded)]
    documents = []
    for number, fields in enumerate(loaded, 1):
        try:
            documents.append(_validate(fields))
        except RecordError as error:
            raise RecordError(f"in item {number}, {error}") from None
    return documents


def parse_saved(data: bytes) -> list[Document]:
    """Many times quicker for a record that was checked before it was saved, and is still sound."""
    with suppress(ValueError, RecursionError):
        record = msgspec.json.decode(data, type=Record)
        names_fit = RUN_ID.fullmatch(record.run_id) and all(
            map(_METRIC_NAME.fullmatch, record.metrics)
        )
        if record.schema_version == SCHEMA_VERSION and names_fit:
            _check_times(record)
            return [Document(record, msgspec.json.format(data, indent=-1))]
    return parse_records(data)


def _validate(fields: Any) -> Document:
    check_object(fields, SCHEMA_VERSION)
    _check_metrics(fields.get("metrics"))
    if fields.get("status", "ok") not in get_args(Status):
        raise RecordError(f"`$.status` must be one of {', '.join(get_args(Status))}")
    record: Record = convert(fields, Record, "$")
    if not RUN_ID.fullmatch(record.run_id):
        raise RecordError(f"`$.run_id` must match {RUN_ID.pattern}")
    _check_times(record)
    return Document(record, msgspec.json.encode(fields))


def _check_metrics(metrics: Any) -> None:
    """One by one, because msgspec does not say which key of a mapping was wrong."""
    if not isinstance(metrics, dict):
        return
    if len(metrics) > MAX_METRICS:
        raise RecordError(f"`$.metrics` may hold {MAX_METRICS} metrics at most")
    for name, stat in metrics.items():
        if not _METRIC_NAME.fullmatch(name):
            raise RecordError(f"`$.metrics` name {name[:100]!r} must match {_METRIC_NAME.pattern}")
        convert(stat, Stat, f"$.metrics.{name}")


def _check_times(record: Record) -> None:
    for field, time in (("started_at", record.started_at), ("ended_at", record.ended_at)):
        if not 1970 <= time.year < 3000:
            raise RecordError(f"`$.{field}` must lie between the years 1970 and 2999")
    if record.ended_at < record.started_at:
        raise RecordError("`$.ended_at` is before `$.started_at`")
