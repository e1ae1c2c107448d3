"""The settings that say which file to send, and how to read it."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.serving.inputs.field_values import parse_time_unit
from rigscope.workloads.serving.inputs.fields import parse_column
from rigscope.workloads.serving.inputs.formats import Choices
from rigscope.workloads.serving.inputs.opening import Dataset, open_dataset
from rigscope_exporter.common.errors import UsageError

_Text = Annotated[str, Meta(min_length=1)]
_STORED_IF_GIVEN = {"column", "exact_prompts"}


# fmt: off
class DatasetSettings(Settings, frozen=True, kw_only=True):
    dataset: Annotated[
        _Text | None,
        Option("A JSON, CSV or Parquet file of prompts or conversations, or a trace to replay.",
               "FILE"),
    ] = None
    column: Annotated[
        tuple[str, ...],
        Option("Which field of the data set holds a part of a request, such as prompt=question. "
               "With no name, as in model=, that part is left out.", "PART=NAME",
               parse=parse_column),
    ] = ()
    time_unit: Annotated[
        str | None,
        Option("The unit of the data set's timestamps and delays: s, ms, us or ns. "
               "Default: the unit of its format", "UNIT", parse=parse_time_unit),
    ] = None
    trace_speed: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e9)] | None,
        Option("Replay a trace this many times as fast.", "X", case_key="speed", sweep=True),
    ] = None
    exact_prompts: Annotated[
        bool,
        Option("Send the data set's prompts unchanged in every run of a sweep or a search, "
               "although later runs may find them in the server's cache."),
    ] = False
    marks_prompts: bool | None = None  # see marks.py
# fmt: on

    def open_dataset(self) -> Dataset | None:
        if not self.dataset:
            return None
        columns = tuple((part, name) for part, _, name in (c.partition("=") for c in self.column))
        return open_dataset(self.dataset, Choices(columns, self.time_unit, bool(self.trace_speed)))

    def params(self) -> dict[str, Any]:
        return {k: v for k, v in super().params().items() if v or k not in _STORED_IF_GIVEN}

    def load(self) -> dict[str, Any]:
        if not (dataset := self.open_dataset()):
            return super().load()
        return super().load() | {"dataset": dataset.description.identity}


def check_dataset_settings(settings: DatasetSettings) -> None:
    if (settings.column or settings.time_unit or settings.exact_prompts) and not settings.dataset:
        raise UsageError("--column, --time-unit and --exact-prompts need a --dataset.")
    parts = [column.partition("=")[0] for column in settings.column]
    if twice := [part for part in parts if parts.count(part) > 1]:
        raise UsageError(f"--column names {twice[0]} twice. Keep one.")
    dataset = settings.open_dataset()
    if settings.trace_speed and not (dataset and dataset.description.is_trace):
        raise UsageError("--trace-speed needs a --dataset with timestamps.")
