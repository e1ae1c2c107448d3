"""Benchmarks the models of an Ollama server."""

from bench_runner.workloads.base import Workload
from bench_runner.workloads.ollama.measure import measure
from bench_runner.workloads.ollama.plan import plan
from bench_runner.workloads.ollama.settings import OllamaSettings

OLLAMA = Workload(
    kind="ollama",
    settings=OllamaSettings,
    plan=plan,
    measure=measure,
    headline=(
        "output_tokens_per_second",
        "prompt_tokens_per_second",
        "ttft_seconds",
        "e2e_latency_seconds",
        "load_seconds",
        "peak_ram_bytes",
        "peak_vram_bytes",
        "model_on_gpu_ratio",
    ),
)
