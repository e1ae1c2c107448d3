"""Each result metric's title, unit, meaning and better direction."""

from typing import Literal, NamedTuple

Unit = Literal["seconds", "bytes", "bytes/s", "flop/s", "tokens/s", "ratio", "joules", "number"]


class ResultMetric(NamedTuple):
    name: str
    title: str
    unit: Unit
    better: Literal["higher", "lower"] | None
    help: str


# fmt: off
_ROWS = (
    ResultMetric("memory_bandwidth_bytes_per_second", "Memory bandwidth", "bytes/s", "higher",
                 "Bytes read from memory each second, by all cores together."),
    ResultMetric("matmul_flops_per_second", "Matrix throughput", "flop/s", "higher",
                 "Floating-point operations each second in a dense matrix product."),
    ResultMetric("output_tokens_per_second", "Output", "tokens/s", "higher",
                 "Tokens generated each second."),
    ResultMetric("prompt_tokens_per_second", "Prompt", "tokens/s", "higher",
                 "Prompt tokens processed each second, with no help from a cache."),
    ResultMetric("ttft_seconds", "First token", "seconds", "lower",
                 "Time from sending a request to its first token."),
    ResultMetric("e2e_latency_seconds", "Response", "seconds", "lower",
                 "Time from sending a request to the end of its reply."),
    ResultMetric("server_wait_seconds", "Wait in server", "seconds", "lower",
                 "Part of the time to first token that went to neither loading nor the prompt."),
    ResultMetric("load_seconds", "Load", "seconds", "lower",
                 "Time the server took to load a model that it did not have in memory."),
    ResultMetric("peak_ram_bytes", "RAM", "bytes", "lower",
                 "Most main memory that the workload's processes held."),
    ResultMetric("peak_model_ram_bytes", "Model RAM", "bytes", "lower",
                 "Most main memory that the model's process held, without the server around it."),
    ResultMetric("peak_vram_bytes", "VRAM", "bytes", "lower",
                 "Most GPU memory that the workload's processes held."),
    ResultMetric("model_on_gpu_ratio", "On GPU", "ratio", "higher",
                 "Share of the loaded model that sits in GPU memory."),
    ResultMetric("gpu_utilization_ratio", "GPU busy", "ratio", None,
                 "Utilisation of the workload's GPUs over the measured part, weighted by time."),
    ResultMetric("peak_gpu_memory_bytes", "GPU memory", "bytes", "lower",
                 "Most memory in use on the fullest of the workload's GPUs, by any process."),
    ResultMetric("gpu_energy_joules", "GPU energy", "joules", "lower",
                 "Energy of the workload's GPUs over the measured part."),
    ResultMetric("cpu_energy_joules", "CPU energy", "joules", "lower",
                 "Energy of the machine's CPU packages over the measured part."),
    ResultMetric("output_token_energy_joules", "Energy/token", "joules", "lower",
                 "GPU energy for each token generated, reading the prompts included."),
    ResultMetric("reply_tokens", "Reply length", "number", None,
                 "Tokens in one reply, as the server counted them."),
    ResultMetric("request_tokens", "Prompt length", "number", None,
                 "Tokens in one prompt, as the server counted them."),
    ResultMetric("invalid_samples", "Invalid samples", "number", "lower",
                 "Samples left out of the figures because they could not be trusted."),
    ResultMetric("duration_seconds", "Duration", "seconds", None,
                 "Length of the whole run, warm-up included."),
)
# fmt: on

CATALOGUE = {row.name: row for row in _ROWS}

_UNIT_BY_ENDING: dict[str, Unit] = {
    "_bytes_per_second": "bytes/s",
    "_flops_per_second": "flop/s",
    "_tokens_per_second": "tokens/s",
    "_seconds": "seconds",
    "_bytes": "bytes",
    "_joules": "joules",
    "_ratio": "ratio",
}


def describe(name: str) -> ResultMetric:
    """The catalogue's row. A user's own metric gets one made from its name."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    units = [unit for ending, unit in _UNIT_BY_ENDING.items() if name.endswith(ending)]
    return ResultMetric(name, name, units[0] if units else "number", None, "A pushed result.")
