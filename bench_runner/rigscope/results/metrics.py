"""Which of a run's metrics say how fast it was, and which way is better."""

from collections.abc import Sequence
from typing import Literal

from rigscope_exporter.records.catalogue import CATALOGUE
from rigscope_exporter.records.record import Record

_HEADLINES = {
    "baseline": ("memory_bandwidth_bytes_per_second", "matmul_flops_per_second"),
    "ollama": ("output_tokens_per_second", "prompt_tokens_per_second", "ttft_seconds"),
    "serving": (
        "output_tokens_per_second",
        "ttft_seconds",
        "tpot_seconds",
        "goodput_requests_per_second",
    ),
    "train": ("samples_per_second", "step_seconds", "projected_training_seconds"),
    "pd": ("time_to_decode_seconds",),
    "watch": ("duration_seconds",),
}
_BESIDE_THEM = {
    "ollama": (
        *("e2e_latency_seconds", "load_seconds", "peak_ram_bytes", "peak_vram_bytes"),
        "model_on_gpu_ratio",
    ),
    "serving": ("e2e_latency_seconds",),
    "train": ("peak_vram_bytes", "projected_cost"),
    "watch": ("peak_ram_bytes", "peak_gpu_memory_bytes"),
}
# They explain a result or repeat another. Testing them too would only weaken the other tests.
_EXPLANATORY = {
    *("client_queue_seconds", "chunk_gap_seconds", "itl_seconds", "input_tokens_per_second"),
    *("slo_attainment_ratio", "requests_unsent", "invalid_samples", "other_stages_seconds"),
    *("step_data_seconds", "step_update_seconds", "epoch_seconds", "projected_energy_joules"),
    *("mean_vram_bytes", "peak_gpu_memory_bytes"),
}
_MOST_HEADLINES = 3


def better(metric: str, kind: str) -> Literal["higher", "lower"] | None:
    """A user's own metric is known by its unit."""
    if metric == "duration_seconds" and kind not in _HEADLINES.keys() - {"watch"}:
        return "lower"
    if metric in CATALOGUE:
        return CATALOGUE[metric].better
    if metric.endswith("_per_second"):
        return "higher"
    return "lower" if metric.endswith(("_seconds", "_bytes", "_joules")) else None


def judged(record: Record) -> list[str]:
    """The headline figures first."""
    left_out = set(_EXPLANATORY)
    if record.kind in {"ollama", "serving"}:
        left_out.add("peak_ram_bytes")  # a server's size depends on its past
    names = [
        name
        for name in record.metrics
        if name not in CATALOGUE
        or (better(name, record.kind) and name not in left_out and not name.startswith("server_"))
    ]
    first = [name for name in _HEADLINES.get(record.kind, ()) if name in names]
    return list(dict.fromkeys(first + names))


def columns(records: Sequence[Record], *more: str) -> list[str]:
    """The metrics in a table of these runs, which are of one kind."""
    kind = records[0].kind
    names = [*_HEADLINES.get(kind, ()), *(name for r in records for name in headlines(r))]
    names += [*_BESIDE_THEM.get(kind, ()), *more]
    return [name for name in dict.fromkeys(names) if any(name in r.metrics for r in records)]


def headlines(record: Record) -> list[str]:
    own = [name for name in _HEADLINES.get(record.kind, ()) if name in record.metrics]
    return own or judged(record)[:_MOST_HEADLINES]
