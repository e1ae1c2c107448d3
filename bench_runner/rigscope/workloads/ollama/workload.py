"""`rigscope ollama`."""

from rigscope.run.cost import COST, add_cost
from rigscope.run.hardware import Hardware
from rigscope.run.results import Results
from rigscope.run.workload import Figures, Workload
from rigscope.workloads.ollama.findings import RULES, check_gpu_claim
from rigscope.workloads.ollama.limit import find_limit
from rigscope.workloads.ollama.measure import measure
from rigscope.workloads.ollama.plan import plan, spread_options
from rigscope.workloads.ollama.settings import OllamaSettings

_FIGURES = Figures(
    headlines=("output_tokens_per_second", "prompt_tokens_per_second", "ttft_seconds"),
    columns=(
        *("e2e_latency_seconds", "load_seconds", "peak_ram_bytes", "peak_vram_bytes"),
        *("model_on_gpu_ratio", COST),
    ),
    # A server's memory use depends on what it did before.
    untested=("invalid_samples", "server_wait_seconds", "peak_ram_bytes"),
)
_LOW_UTILISATION_ADVICE = (
    "One request at a time cannot fill a GPU with a model this small, or the CPU is too slow."
)


def _review(settings: OllamaSettings, results: Results, hardware: Hardware) -> None:
    check_gpu_claim(settings, results, hardware)
    tokens, seconds = results.value("reply_tokens"), results.value("e2e_latency_seconds")
    if tokens and seconds:  # the time to read the prompt is paid for too
        results.useful_tokens_per_second = tokens / seconds
    add_cost(settings, results, hardware)


WORKLOAD = Workload(
    "ollama",
    OllamaSettings,
    measure,
    _FIGURES,
    plan=plan,
    check=spread_options,
    review=_review,
    limit=find_limit,
    rules=RULES,
    advice={"gpu_starved": _LOW_UTILISATION_ADVICE},
)
