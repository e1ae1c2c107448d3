"""The settings of a baseline."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.pytorch import parse_device

CPU_MATRIX, GPU_MATRIX = 2048, 8192


def _device(text: str) -> str | None:
    return parse_device(text) if text.strip() else None


class BaselineSettings(Settings, frozen=True, kw_only=True):
    matrix_size: Annotated[
        Annotated[int, Meta(ge=64, le=16384)] | None,
        Option(
            f"Rows and columns of each matrix. Default: {CPU_MATRIX}, or {GPU_MATRIX} on a GPU",
            "N",
            case_key="matrix",
            sweep=True,
        ),
    ] = None
    device: Annotated[
        str | None,
        Option(
            "cpu, mps or cuda:N. Default: the CPU, and each GPU that torch sees",
            "NAME",
            sweep=True,
            parse=_device,
        ),
    ] = None
    repeats: Annotated[int, Meta(ge=1, le=1000), Option("Measurements of each figure.", "N")] = 7
    seconds: Annotated[
        float,
        Meta(gt=0, le=3600),
        Option("Seconds to measure each device, including the warm-up.", "S", also="--duration"),
    ] = 4.0
    if_store_empty: Annotated[bool, Option("Measure only if the exporter has no runs.")] = False

    def params(self) -> dict[str, Any]:
        return {k: v for k, v in super().params().items() if k != "if_store_empty"}
