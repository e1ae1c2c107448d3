"""The settings that say which file to send, and how to read it."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.serving.inputs.dataset import read_dataset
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

    def load(self) -> dict[str, Any]:
        if not self.dataset:
            return super().load()
        return super().load() | {"dataset": read_dataset(self.dataset).digest}


def check_dataset_settings(settings: DatasetSettings) -> None:
    if settings.trace_speed and not (settings.dataset and read_dataset(settings.dataset).is_trace):
        raise UsageError("--trace-speed needs a --dataset with timestamps.")
