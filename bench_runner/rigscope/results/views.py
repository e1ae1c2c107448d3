"""Typed views of a record's `params`, `inventory` and `telemetry`.

Another program may have written the record. A field that is missing or has the wrong type gets
its default, usually None, and the other fields are still read.
"""

import functools
from types import UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from rigscope.telemetry.summary import Telemetry
from rigscope_exporter.records.record import Record

# A size, count or rate. Zero and less mean that it is unknown.
Positive = Annotated[int, msgspec.Meta(gt=0)] | Annotated[float, msgspec.Meta(gt=0)] | None
Count = Annotated[int, msgspec.Meta(gt=0)] | None

_View = TypeVar("_View", bound=msgspec.Struct)


class StageTimes(msgspec.Struct, frozen=True):
    stages_s: dict[str, Positive] = {}


class Attribution(msgspec.Struct, frozen=True):
    """How `analyze` divided the time before decoding into stages."""

    bottleneck: str | None = None
    kv_separable: bool = False  # whether the logs tell the KV transfer from the prefill compute
    mean: StageTimes | None = None
    slowest_5_percent: StageTimes | None = None


class ServerFacts(msgspec.Struct, frozen=True):
    """The entries of `params.server` that the limit of a run depends on."""

    engine: str | None = None
    quantization: str | None = None
    tensor_parallel: Count = None
    threads: Count = None  # missing if the server chooses, which is one for each core
    usable_cpus: Count = None
    slots: Count = None  # how many requests it runs at once


class Search(msgspec.Struct, frozen=True):
    """The loads between which a --find-max search ended."""

    missed: float | None = None
    note: str = ""  # what makes its answer less certain


class Params(msgspec.Struct, frozen=True):
    """The entries of `params` that are read outside the workload that wrote them."""

    unverified: bool = False  # the run came from a table row that had no full record
    withheld: dict[str, str] = {}  # why each of these metrics has no figure
    # The model
    model: str | None = None
    model_size: str | int | float | None = None  # as a table gave it, such as 7B or 4.7 GB
    quantization: str | None = None
    parameter_count: Positive = None
    size_bytes: Positive = None
    kv_bytes_per_token: Positive = None
    read_share: Positive = None  # the share of the weights that is read for each token
    longest_context: Positive = None
    # The cost
    price_per_hour: float | None = None
    price_per_kwh: float | None = None
    energy_covers: str | None = None
    # ollama
    num_ctx: Positive = None
    claimed_on_gpu_ratio: float | None = None  # set only if the telemetry contradicts Ollama
    invalid_samples: dict[str, int] = {}  # by reason
    # serving
    find_max: bool = False
    search: Search = Search()
    dataset: str | None = None
    rate: float | list[float] | str | None = None
    slo: str | None = None
    slo_attainment: float | None = None
    tokens_counted_by: str | None = None
    # baseline and train
    device: str | None = None
    gpu: str | None = None
    threads: Count = None
    matrix_size: Positive = None
    epoch_times: list[Annotated[float, msgspec.Meta(gt=0)]] | None = None  # all valid, or None
    # analyze
    attribution: Attribution = Attribution()
    result_root: str | None = None


class Cpu(msgspec.Struct, frozen=True):
    brand: str | None = None
    family: int | None = None
    model: int | None = None
    stepping: int | None = None
    physical_cores: Positive = None
    logical_cores: Positive = None
    vector_extensions: list[str] = []
    governor: str | None = None
    max_clock_hertz: Positive = None


class NumaNode(msgspec.Struct, frozen=True):
    node: int | None = None
    cpus: str | None = None
    memory_bytes: int | float | None = None


class Limits(msgspec.Struct, frozen=True):
    cpus: Positive = None
    memory_bytes: Positive = None


class Gpu(msgspec.Struct, frozen=True):
    index: int | None = None
    vendor: str | None = None
    model: str | None = None
    driver: str | None = None
    memory_bytes: Positive = None
    memory_bandwidth_bytes_per_second: Positive = None
    unified_memory: bool | None = None
    error: str | None = None


class Hca(msgspec.Struct, frozen=True):
    device: str | None = None
    port: str | int | None = None
    model: str | None = None
    firmware: str | None = None
    link_layer: str | None = None
    rate_bytes_per_second: Positive = None
    active: bool | None = None


class Inventory(msgspec.Struct, frozen=True):
    """The exporter's `Inventory`, with every field optional."""

    hostname: str | None = None
    host_id: str | int | None = None
    cloud: str | None = None
    instance_type: str | None = None
    virtual_machine: bool | None = None
    container: bool = False
    kubernetes: bool = False
    slurm: bool = False
    platform: str | None = None
    os: str | None = None
    kernel: str | None = None
    architecture: str | None = None
    cpu: Cpu = Cpu()
    numa: list[NumaNode] = []
    memory_bytes: Positive = None
    limits: Limits = Limits()
    gpu_count: int | None = None
    gpus: list[Gpu] = []
    cuda_driver_version: str | None = None
    cuda_toolkit_version: str | None = None
    hcas: list[Hca] = []
    packages: dict[str, str] = {}
    environment: dict[str, str] = {}
    probe_problems: dict[str, str] = {}


def params_of(record: Record) -> Params:
    return read_view(record.params, Params)


def inventory_of(record: Record) -> Inventory:
    return read_view(record.inventory, Inventory)


def telemetry_of(record: Record) -> Telemetry:
    telemetry: Telemetry | None = _convert(record.telemetry, Telemetry)
    return telemetry or Telemetry(interval_seconds=0)


def read_view(data: object, view: type[_View]) -> _View:
    """`view` must have a default for every field."""
    converted: _View | None = _convert(data or {}, view)
    return converted or view()


def _convert(value: Any, expected: Any) -> Any:
    """None if nothing of the value can be read. A valid value takes one call to msgspec."""
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError:
        return _convert_parts(value, expected)


def _convert_parts(value: Any, expected: Any) -> Any:
    """Converts each part of a container separately, and leaves out the invalid parts."""
    container, arguments = get_origin(expected), get_args(expected)
    if container is list and isinstance(value, list):
        items = (_convert(item, arguments[0]) for item in value)
        return [item for item in items if item is not None]
    if not isinstance(value, dict):
        return None
    if container is dict:
        return _valid_entries(value, dict.fromkeys(value, arguments[1]))
    struct = arguments[0] if container is UnionType else expected  # as in `Struct | None`
    if not (isinstance(struct, type) and issubclass(struct, msgspec.Struct)):
        return None
    try:
        return struct(**_valid_entries(value, _field_types(struct)))
    except TypeError:  # a field without a default is missing
        return None


def _valid_entries(values: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    entries = ((key, _convert(value, types[key])) for key, value in values.items() if key in types)
    return {key: value for key, value in entries if value is not None}


@functools.cache
def _field_types(struct: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct)}
