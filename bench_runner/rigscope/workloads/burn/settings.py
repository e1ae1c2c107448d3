"""The settings of a burn-in."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.pytorch import parse_device
from rigscope.workloads.train.launcher import ranks_in_case

CPU_MATRIX, GPU_MATRIX = 1024, 8192
CPU_MEMORY_MIB = 1024


def _device(text: str) -> str:
    if (name := parse_device(text)) == "mps":
        raise ValueError("auto, cpu, cuda or cuda:N")
    return name


class BurnSettings(Settings, frozen=True, kw_only=True):
    duration: Annotated[
        float,
        Meta(gt=0, le=7 * 86_400),
        Option("How long to test, such as 90s or 10min.", "S"),
    ] = 600.0
    device: Annotated[
        str,
        Option(
            "cpu, cuda:N, cuda for every GPU, or auto for the CPU only where there is no GPU.",
            "NAME",
            parse=_device,
        ),
    ] = "auto"
    matrix_size: Annotated[
        Annotated[int, Meta(ge=64, le=16384)] | None,
        Option(
            f"Rows and columns of each matrix. Default: {GPU_MATRIX}, or {CPU_MATRIX} on the CPU",
            "N",
            case_key="matrix",
        ),
    ] = None
    memory_mib: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 24)] | None,
        Option(
            "MiB of each device's memory to test with patterns. Default: 90%% of a GPU's free "
            f"memory, or {CPU_MEMORY_MIB} on the CPU",
            "N",
        ),
    ] = None
    devices: tuple[str, ...] = ()  # those that this process tests; the plan fills them in

    def params(self) -> dict[str, Any]:
        return {key: value for key, value in super().params().items() if key != "devices"}

    def load(self) -> dict[str, Any]:
        return super().load() | ranks_in_case()
