"""The settings that say which file to send, and how to read it."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.serving.inputs.opening import Dataset, open_dataset
from rigscope_exporter.common.errors import UsageError

_Text = Annotated[str, Meta(min_length=1)]


# fmt: off
class DatasetSettings(Settings, frozen=True, kw_only=True):
    dataset: Annotated[
        _Text | None,
        Option("A JSONL or ShareGPT file of prompts. With timestamps, it is replayed as a trace.",
               "FILE"),
    ] = None
    trace_speed: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e9)] | None,
        Option("Replay a trace this many times as fast.", "X", case_key="speed", sweep=True),
    ] = None
# fmt: on

    def open_dataset(self) -> Dataset | None:
        return open_dataset(self.dataset) if self.dataset else None

    def load(self) -> dict[str, Any]:
        if not (dataset := self.open_dataset()):
            return super().load()
        return super().load() | {"dataset": dataset.description.identity}


def check_dataset_settings(settings: DatasetSettings) -> None:
    dataset = settings.open_dataset()
    if settings.trace_speed and not (dataset and dataset.description.is_trace):
        raise UsageError("--trace-speed needs a --dataset with timestamps.")
