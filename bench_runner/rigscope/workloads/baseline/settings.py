"""The settings of a baseline."""

import os
from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.baseline.kernel import CPU_MATRIX, GPU_MATRIX, PRECISIONS
from rigscope.workloads.pytorch import parse_device


def _device(text: str) -> str | None:
    return parse_device(text) if text.strip() else None


def _precision(text: str) -> str:
    name = text.strip().lower().replace("fp", "float").replace("bf16", "bfloat16")
    if name not in PRECISIONS:
        raise ValueError(f"one of {', '.join(PRECISIONS)}")
    return name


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
    threads: Annotated[
        Annotated[int, Meta(ge=1, le=4096)] | None,
        Option(
            "CPU threads to measure with. Default: OMP_NUM_THREADS, else all usable CPUs",
            "N",
            case_key="threads",
            sweep=True,
        ),
    ] = None
    precision: Annotated[
        tuple[str, ...],
        Option(
            f"Also multiply in this precision: {', '.join(PRECISIONS)}. Default: float32 on the "
            "CPU, and all that a GPU has",
            "NAME",
            parse=_precision,
        ),
    ] = ()
    repeats: Annotated[int, Meta(ge=1, le=1000), Option("Measurements of each figure.", "N")] = 7
    seconds: Annotated[
        float,
        Meta(gt=0, le=3600),
        Option("Seconds to measure each device, including the warm-up.", "S", also="--duration"),
    ] = 4.0
    if_store_empty: Annotated[bool, Option("Measure only if the exporter has no runs.")] = False

    def load(self) -> dict[str, Any]:
        """A run on all of the machine's CPUs has no number of threads in its case."""
        return {k: v for k, v in super().load().items() if (k, v) != ("threads", os.cpu_count())}

    def params(self) -> dict[str, Any]:
        return {k: v for k, v in super().params().items() if k != "if_store_empty" and v != ()}
