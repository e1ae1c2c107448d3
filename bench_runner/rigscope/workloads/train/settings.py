"""The reference models, and the settings of a training run."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.train.launcher import ranks_in_case


class Reference(NamedTuple):
    target_epochs: int
    steps_per_epoch: int  # about five seconds' worth on two cores
    samples: str  # what its samples are


MODELS = {
    "MAMBA2": Reference(100, 60, "sequences"),
    "DQN": Reference(50, 2200, "transitions"),
    "PPO": Reference(50, 36, "transitions"),
    "TFT": Reference(80, 80, "series"),
}
SCALES = {"small": 1, "medium": 4, "large": 16}

_Count = Annotated[int, Meta(ge=1, le=10**15)]
_Price = Annotated[float, Meta(ge=0, le=1e9)]
_Weeks = Annotated[float, Meta(gt=0, le=1e6)]


# fmt: off
class TrainSettings(Settings, frozen=True, kw_only=True):
    models: Annotated[
        str | None, Option(f"Of {', '.join(MODELS)}. Default: all", "MODEL", sweep=True,
                           also="--model")
    ] = None
    epochs: Annotated[int, Meta(ge=1, le=100_000), Option("Epochs to measure.", "N")] = 5
    batch_size: Annotated[
        _Count,
        Option("Samples in a step, or games played at once; on each rank.", "N", case_key="batch")
    ] = 32
    sequence_length: Annotated[
        _Count, Option("Steps in a sequence, an episode or a rollout.", "N", case_key="length")
    ] = 100
    steps_per_epoch: Annotated[
        _Count | None, Option("Default: the model's own.", "N", case_key="steps")
    ] = None
    size: Annotated[
        Literal["small", "medium", "large"],
        Option("small, medium or large.", "NAME", case_key="size")
    ] = "small"
    device: Annotated[str, Option("auto, cpu, mps, cuda or cuda:N.", "NAME")] = "auto"
    precision: Annotated[
        Literal["fp32", "tf32", "bf16", "fp16"], Option("fp32, tf32, bf16 or fp16.", "NAME")
    ] = "fp32"
    compile: Annotated[bool, Option("Use torch.compile. That time counts as warm-up.")] = False
    seed: Annotated[int, Meta(ge=0, le=2**31), Option("Of the weights and the data.", "N")] = 0
    target_epochs: Annotated[
        _Count | None,
        Option("Epochs of the whole job. Default: the model's own.", "N", case_key="target")
    ] = None
    dataset_size: Annotated[
        _Count | None, Option("Samples in one epoch of your real data.", "N", case_key="samples")
    ] = None
    projected_weeks: Annotated[_Weeks, Option("How long you planned for.", "W")] = 4
    feasible_weeks: Annotated[_Weeks, Option("Up to this long is feasible.", "W")] = 6
    caution_weeks: Annotated[_Weeks, Option("Past this, rent a larger GPU.", "W")] = 10
    price_per_kwh: Annotated[_Price | None, Option("For the cost of the energy.", "X")] = None
    price_per_hour: Annotated[_Price | None, Option("For the cost of the machine.", "X")] = None
    output: Annotated[
        str, Meta(min_length=1), Option("Where the summary goes, as JSON.", "FILE")
    ] = "training_benchmarks.json"
    asked: "TrainSettings | None" = None  # before `plan` filled in one model's own defaults
# fmt: on

    def params(self) -> dict[str, Any]:
        return {name: value for name, value in super().params().items() if name != "asked"}

    def as_asked(self) -> dict[str, Any]:
        """The settings of the whole plan, with the device that was chosen."""
        values = msgspec.structs.asdict(self.asked or self) | {"device": self.device}
        return {name: value for name, value in values.items() if name != "asked"}

    def load(self) -> dict[str, Any]:
        return super().load() | ranks_in_case()
