"""Benchmarks the models of an Ollama server."""

from bench_runner.workloads.base import Workload
from bench_runner.workloads.ollama.measure import measure
from bench_runner.workloads.ollama.plan import plan
from bench_runner.workloads.ollama.settings import OllamaSettings

OLLAMA = Workload(kind="ollama", settings=OllamaSettings, plan=plan, measure=measure)
