"""Each result metric's title, unit, meaning and better direction."""

from typing import Literal, NamedTuple

Unit = Literal[
    "seconds", "bytes", "bytes/s", "flop/s", "tokens/s", "requests/s", "ratio", "joules", "number"
]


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
    ResultMetric("tpot_seconds", "Per token", "seconds", "lower",
                 "Time for each token after the first, one figure a request (TPOT)."),
    ResultMetric("itl_seconds", "Between tokens", "seconds", "lower",
                 "Time between two tokens. A chunk's wait is shared among the tokens in it."),
    ResultMetric("chunk_gap_seconds", "Between chunks", "seconds", "lower",
                 "Time between two chunks of a reply, which vLLM calls ITL."),
    ResultMetric("client_queue_seconds", "Wait to send", "seconds", "lower",
                 "Time from when a request was due until it was sent, connecting included."),
    ResultMetric("requests_per_second", "Requests", "requests/s", "higher",
                 "Requests completed each second."),
    ResultMetric("input_tokens_per_second", "Input", "tokens/s", "higher",
                 "Prompt tokens of completed requests each second, cached ones included."),
    ResultMetric("goodput_requests_per_second", "Goodput", "requests/s", "higher",
                 "Requests each second that met every objective, timed from when they were due."),
    ResultMetric("slo_attainment_ratio", "Met SLO", "ratio", "higher",
                 "Share of all requests, failed and unsent ones too, that met every objective."),
    ResultMetric("max_concurrency_meeting_slo", "Most streams", "number", "higher",
                 "Highest concurrency that a search found to meet the objectives."),
    ResultMetric("max_requests_per_second_meeting_slo", "Highest rate", "requests/s", "higher",
                 "Highest request rate that a search found to meet the objectives."),
    ResultMetric("requests_ok", "Completed", "number", None, "Requests that were answered whole."),
    ResultMetric("requests_failed", "Failed", "number", "lower",
                 "Requests that met an error, were cut short or timed out."),
    ResultMetric("requests_unsent", "Unsent", "number", "lower",
                 "Requests that still waited in the client when the run's time was up."),
    ResultMetric("output_tokens", "Output tokens", "number", None,
                 "Tokens in the replies of completed requests, reasoning included."),
    ResultMetric("peak_concurrency", "Peak streams", "number", None,
                 "Most requests that were sent and unfinished at one moment."),
    ResultMetric("offered_concurrency", "Offered streams", "number", None,
                 "The limit that was set on requests in flight."),
    ResultMetric("offered_requests_per_second", "Offered rate", "requests/s", None,
                 "The rate at which requests became due."),
    ResultMetric("cached_prompt_ratio", "Cached prompt", "ratio", None,
                 "Share of the prompt tokens that the server took from its cache."),
    ResultMetric("client_lag_seconds", "Client lag", "seconds", None,
                 "How late the load generator's own timer ran, weighted by time."),
    ResultMetric("client_cpu_ratio", "Client CPU", "ratio", None,
                 "Share of one core that the load generator's thread used."),
    ResultMetric("server_waiting_requests", "Waiting in server", "number", None,
                 "Requests in the server's queue, by its own metrics."),
    ResultMetric("server_running_requests", "Running in server", "number", None,
                 "Requests that the server was working on, by its own metrics."),
    ResultMetric("server_kv_cache_ratio", "KV cache", "ratio", None,
                 "Share of the server's KV cache in use, by its own metrics."),
    ResultMetric("server_preemptions", "Preemptions", "number", "lower",
                 "Requests that the server set aside for want of KV cache."),
    ResultMetric("server_queue_seconds", "Server queue", "seconds", "lower",
                 "Mean time of a request in the server's queue, by its own metrics."),
    ResultMetric("server_prefill_seconds", "Server prefill", "seconds", "lower",
                 "Mean time of a request's prompt, by the server's own metrics."),
    ResultMetric("server_decode_seconds", "Server decode", "seconds", "lower",
                 "Mean time of a request's reply, by the server's own metrics."),
    ResultMetric("server_wait_seconds", "Wait in server", "seconds", "lower",
                 "Part of the time to first token that went to neither loading nor the prompt."),
    ResultMetric("load_seconds", "Load", "seconds", "lower",
                 "Time the server took to load a model that it did not have in memory."),
    ResultMetric("epoch_seconds", "Epoch", "seconds", "lower", "Time of one measured epoch."),
    ResultMetric("step_seconds", "Step", "seconds", "lower",
                 "Time of one training step, after the warm-up."),
    ResultMetric("step_data_seconds", "Data or rollout", "seconds", "lower",
                 "Part of a step that went to making its batch, or to playing the game."),
    ResultMetric("step_update_seconds", "Update", "seconds", "lower",
                 "Part of a step that went to gradients and the optimiser."),
    ResultMetric("samples_per_second", "Samples/s", "number", "higher",
                 "Samples trained on each second, by all ranks together."),
    ResultMetric("startup_seconds", "Start-up", "seconds", None,
                 "Time to build the model and its optimiser."),
    ResultMetric("warmup_seconds", "Warm-up", "seconds", None,
                 "Time of the first steps, compiling included."),
    ResultMetric("first_loss", "First loss", "number", None, "Loss of the first step."),
    ResultMetric("last_loss", "Last loss", "number", None, "Loss of the last steps."),
    ResultMetric("first_episode_return", "First return", "number", None,
                 "Mean reward of the latest episodes, at the end of the warm-up."),
    ResultMetric("last_episode_return", "Last return", "number", None,
                 "Mean reward of the latest episodes, at the end of the run."),
    ResultMetric("projected_training_seconds", "Projected", "seconds", "lower",
                 "Time that the whole training job would take."),
    ResultMetric("projected_energy_joules", "Projected energy", "joules", "lower",
                 "Energy of the whole job, for the GPUs and CPU packages that report theirs."),
    ResultMetric("projected_cost", "Projected cost", "number", None,
                 "Cost of the whole job, in the currency of the prices given."),
    ResultMetric("allreduce_bus_bandwidth_bytes_per_second", "All-reduce bus", "bytes/s", "higher",
                 "Bytes all-reduced each second, times 2(n-1)/n for n ranks."),
    ResultMetric("peak_ram_bytes", "RAM", "bytes", "lower",
                 "Most main memory that the workload's processes held."),
    ResultMetric("peak_model_ram_bytes", "Model RAM", "bytes", "lower",
                 "Most main memory that the model's process held, without the server around it."),
    ResultMetric("peak_vram_bytes", "VRAM", "bytes", "lower",
                 "Most GPU memory that the workload's processes held."),
    ResultMetric("mean_vram_bytes", "Mean VRAM", "bytes", "lower",
                 "GPU memory that the workload's processes held, on average."),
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
