"""The settings of a baseline."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings

CPU_MATRIX, GPU_MATRIX = 2048, 8192


class BaselineSettings(Settings, frozen=True, kw_only=True):
    matrix_size: Annotated[
        Annotated[int, Meta(ge=64, le=16384)] | None,
        Option(
            f"Side of the matrices. Default: {CPU_MATRIX}, and {GPU_MATRIX} on a GPU",
            "N",
            case_key="matrix",
            sweep=True,
        ),
    ] = None
    device: Annotated[
        str | None,
        Option(
            "cpu, mps or cuda:N. Default: the CPU, and each GPU that torch sees", "NAME", sweep=True
        ),
    ] = None
    repeats: Annotated[int, Meta(ge=1, le=1000), Option("Measurements of each figure.", "N")] = 7
    seconds: Annotated[
        float,
        Meta(gt=0, le=3600),
        Option("Seconds for both figures, warm-up included.", "S", also="--duration"),
    ] = 4.0
    if_store_empty: Annotated[bool, Option("Do nothing if the exporter holds any run.")] = False

    def params(self) -> dict[str, Any]:
        return {k: v for k, v in super().params().items() if k != "if_store_empty"}
