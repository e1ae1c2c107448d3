"""The workloads. One is imported only when it is needed, so that `--help` stays quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rigscope.run.workload import Workload

# Each kind's module, which has a `WORKLOAD`, and its line in `rigscope --help`.
WORKLOADS = {
    "baseline": (
        "baseline.workload",
        "Measure this machine's memory bandwidth and matrix throughput.",
    ),
    "ollama": ("ollama.workload", "Benchmark the models of an Ollama server."),
    "serving": (
        "serving.workload",
        "Load-test an OpenAI-compatible server, and find its capacity.",
    ),
    "train": ("train.workload", "Train for a few epochs, and project the whole job."),
    "burn": ("burn.workload", "Load every GPU at once, and verify its results and speed."),
    "watch": ("watch.workload", "Run any command with telemetry, and with gates on its GPUs."),
}


def load_workload(kind: str) -> "Workload[Any]":
    module = importlib.import_module(f"{__package__}.{WORKLOADS[kind][0]}")
    workload: Workload[Any] = module.WORKLOAD
    return workload


def finding_descriptions() -> dict[str, tuple[str, str]]:
    """The severity of every finding, and when it is given."""
    from rigscope.findings import COMMON_RULES, OTHER_FINDINGS  # noqa: PLC0415 - slow to load

    own = (rule for kind in WORKLOADS for rule in load_workload(kind).rules)
    return {
        rule.code: (rule.severity, rule.when) for rule in (*COMMON_RULES, *own)
    } | OTHER_FINDINGS
