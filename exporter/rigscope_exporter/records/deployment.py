"""What a deployment sends about itself."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.validation import Label, Name, check_object, convert, load_json

SCHEMA_VERSION = 1
MAX_RUNTIME_KEYS = 200
LONGEST_INTERVAL_SECONDS = 86_400

_Count = Annotated[int, Meta(ge=1, le=2**53)]


class Model(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model and how it is served. None is unknown."""

    name: Label | None = None
    architecture: Label | None = None
    layers: _Count | None = None
    parameter_count: _Count | None = None
    quantization: Label | None = None
    dtype: Label | None = None
    context_length: _Count | None = None
    tensor_parallel: _Count | None = None
    pipeline_parallel: _Count | None = None
    data_parallel: _Count | None = None
    expert_parallel: _Count | None = None
    block_size: _Count | None = None
    gpu_memory_ratio: Annotated[float, Meta(gt=0, le=1)] | None = None
    prefix_caching: bool | None = None
    custom_all_reduce: bool | None = None
    engine: Label | None = None
    engine_version: Label | None = None


class Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    schema_version: int
    type: Literal["description", "heartbeat", "closing"]
    name: Name
    hostname: Name
    instance: Label = ""  # differs between a server and the one that replaces it
    sent_at: Label = ""  # for the reader of the sender's file; an exporter uses its own clock
    interval_seconds: Annotated[float, Meta(gt=0, le=LONGEST_INTERVAL_SECONDS)] = 600.0
    runtime: Annotated[dict[Label, Any], Meta(max_length=MAX_RUNTIME_KEYS)] = {}
    # Only in a description.
    source: Label = ""
    model: Model = Model()
    inventory: dict[str, Any] | None = None
    config: Any = None
    extra: Any = None


def parse_message(data: bytes) -> Message:
    """Redacts the message again, because a user's own script may have sent it."""
    fields = check_object(load_json(data), SCHEMA_VERSION)
    message: Message = convert(redact(fields), Message, "$")
    return message
