"""Benchmarks the models of an Ollama server."""

from rigscope.run.workload import Workload
from rigscope.workloads.ollama.measure import measure
from rigscope.workloads.ollama.plan import plan
from rigscope.workloads.ollama.settings import OllamaSettings

OLLAMA = Workload(kind="ollama", settings=OllamaSettings, plan=plan, measure=measure)
