"""The reference models, and the settings of a training run."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.pytorch import parse_device
from rigscope.workloads.train.launcher import rank_info, ranks_in_case
from rigscope_exporter.common.errors import UsageError, did_you_mean


class ReferenceModel(NamedTuple):
    target_epochs: int
    steps_per_epoch: int  # chosen so that an epoch takes about five seconds on two cores
    samples: str  # what one sample is, in the plural


MODELS = {
    "MAMBA2": ReferenceModel(100, 60, "sequences"),
    "DQN": ReferenceModel(50, 2200, "transitions"),
    "PPO": ReferenceModel(50, 36, "transitions"),
    "TFT": ReferenceModel(80, 80, "series"),
}
SCALES = {"small": 1, "medium": 4, "large": 16}
OUT_OF_MEMORY = "out_of_memory"  # in the params of a run that failed for that reason

_Count = Annotated[int, Meta(ge=1, le=10**15)]
_Price = Annotated[float, Meta(ge=0, le=1e9)]
_Weeks = Annotated[float, Meta(gt=0, le=1e6)]


def _model_names(text: str) -> tuple[str, ...]:
    names = text.upper().replace("-", "").replace(",", " ").split()
    for name in names:
        if name not in {"ALL", *MODELS}:
            hint = did_you_mean(name, MODELS) or f" Choose from {', '.join(MODELS)}."
            raise UsageError(f"There is no model {name[:40]}.{hint}")
    return tuple(MODELS if "ALL" in names else names)


# fmt: off
class TrainSettings(Settings, frozen=True, kw_only=True):
    models: Annotated[
        tuple[str, ...] | None,
        Option(f"The models to train: {', '.join(MODELS)}. Default: all", "MODEL", sweep=True,
               also="--model", parse=_model_names)
    ] = None
    epochs: Annotated[int, Meta(ge=1, le=100_000), Option("Epochs to measure.", "N")] = 5
    batch_size: Annotated[
        _Count,
        Option("Samples in a step, or games played at once, for each rank.", "N",
               case_key="batch")
    ] = 32
    find_batch_size: Annotated[
        bool,
        Option("Find the fastest batch size that fits, starting at --batch-size. Each trial is "
               "one epoch, and close sizes get up to --epochs more.")
    ] = False
    sequence_length: Annotated[
        _Count, Option("Steps in a sequence, an episode or a rollout.", "N", case_key="length")
    ] = 100
    steps_per_epoch: Annotated[
        _Count | None,
        Option("Steps in one epoch. Default: depends on the model", "N", case_key="steps")
    ] = None
    size: Annotated[
        Literal["small", "medium", "large"],
        Option("The size of the models: small, medium or large.", "NAME", case_key="size")
    ] = "small"
    device: Annotated[
        str, Option("Where to train: auto, cpu, mps, cuda or cuda:N.", "NAME", parse=parse_device)
    ] = "auto"
    precision: Annotated[
        Literal["fp32", "tf32", "bf16", "fp16"],
        Option("The number format: fp32, tf32, bf16 or fp16.", "NAME")
    ] = "fp32"
    compile: Annotated[bool, Option("Use torch.compile. Compiling counts as warm-up.")] = False
    seed: Annotated[
        int, Meta(ge=0, le=2**31), Option("The random seed for the weights and the data.", "N")
    ] = 0
    target_epochs: Annotated[
        _Count | None,
        Option("Epochs of the whole job. Default: depends on the model", "N", case_key="target")
    ] = None
    dataset_size: Annotated[
        _Count | None, Option("Samples in one epoch of your real data.", "N", case_key="samples")
    ] = None
    projected_weeks: Annotated[_Weeks, Option("Weeks that you planned for the job.", "W")] = 4
    feasible_weeks: Annotated[_Weeks, Option("The most weeks that count as feasible.", "W")] = 6
    caution_weeks: Annotated[
        _Weeks, Option("Above this many weeks, the advice is to rent a larger GPU.", "W")
    ] = 10
    price_per_kwh: Annotated[_Price | None, Option("The price of one kWh of energy.", "X")] = None
    price_per_hour: Annotated[_Price | None, Option("The machine's price per hour.", "X")] = None
    output: Annotated[
        str, Meta(min_length=1), Option("The JSON file to write the summary to.", "FILE")
    ] = "training_benchmarks.json"
# fmt: on

    @property
    def model(self) -> str:
        """The model of a planned job, which has exactly one."""
        (name,) = self.models or ()
        return name

    @property
    def epoch_steps(self) -> int:
        """The ranks share the built-in epoch, as they would share real data."""
        built_in = MODELS[self.model].steps_per_epoch
        return self.steps_per_epoch or math.ceil(built_in / rank_info().ranks)

    @property
    def projected_epochs(self) -> int:
        return self.target_epochs or MODELS[self.model].target_epochs

    @property
    def output_path(self) -> Path:
        return Path(self.output).expanduser()

    def params(self) -> dict[str, Any]:
        params = super().params()
        if not self.find_batch_size:  # or `compare` would list it as a change from older runs
            del params["find_batch_size"]
        return params | {
            "models": self.model,
            "steps_per_epoch": self.epoch_steps,
            "target_epochs": self.projected_epochs,
        }

    def load(self) -> dict[str, Any]:
        lengths = {"steps": self.epoch_steps, "target": self.projected_epochs}
        return super().load() | lengths | ranks_in_case()
