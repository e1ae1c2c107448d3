"""Checks where Ollama says that it put a model against what the GPUs did."""

from collections.abc import Iterator

from rigscope.findings.base import CLAIMED_ON_GPU, LEAST_SECONDS, Observation, Rule, RuleInput
from rigscope.results.facts import ALL_ON_GPU
from rigscope.run.hardware import Hardware
from rigscope.run.results import Results

_IDLE_RATIO = 0.05  # a model that is wholly on GPUs keeps them far busier
_GPU_FIGURES = ("model_on_gpu_ratio", "gpu_energy_joules", "output_token_energy_joules")


def check_gpu_claim(_: object, results: Results, hardware: Hardware) -> None:
    """Ollama reports where it planned to put a model, even after it has fallen back to the CPU."""
    claimed = results.value("model_on_gpu_ratio")
    gpus = [
        gpu
        for node in hardware.recording.telemetry.nodes
        # The user may have named other GPUs than the server chose.
        for gpu in (node.gpus if node.workload_gpus_reason == "named" else node.chosen)
    ]
    ratios = [g.utilization_ratio for g in gpus if g.utilization_ratio is not None]
    was_seen = gpus and len(ratios) == len(gpus) and all(g.seconds >= LEAST_SECONDS for g in gpus)
    if claimed and was_seen and sum(ratios) < _IDLE_RATIO * claimed:
        results.params[CLAIMED_ON_GPU] = claimed
        estimates = [metric for metric, source in results.sources.items() if source == "api"]
        for metric in (*_GPU_FIGURES, *estimates):
            results.withhold(metric, "Ollama reports using a GPU, but the GPUs stayed idle.")


def _offload(run: RuleInput) -> Iterator[Observation]:
    share = run.metrics.get("model_on_gpu_ratio")
    if claimed := run.params.get(CLAIMED_ON_GPU):
        message = (
            f"Ollama says that {claimed:.0%} of the model is on a GPU, but the GPUs stayed idle. "
            "It probably ran on the CPU: see Ollama's log, and restart Ollama."
        )
        yield message, {CLAIMED_ON_GPU: claimed}
    elif share and 0 < share.value < ALL_ON_GPU:
        advice = "Use a smaller quantisation or context."
        message = f"Only {share.value:.0%} of the model fit on the GPU; the CPU ran the rest."
        yield f"{message} {advice}", {"model_on_gpu_ratio": share.value}
    elif share and share.value == 0 and run.node.gpus:
        message = "The model ran on the CPU, though this machine has a GPU. Ollama's log says why."
        yield message, {"model_on_gpu_ratio": 0}


# fmt: off
RULES = (
    Rule("cpu_offload", "warning",
         "An Ollama model ran partly or wholly on the CPU, although the machine has a GPU",
         _offload, lambda run: "model_on_gpu_ratio" in run.metrics, per_node=False),
)
# fmt: on
