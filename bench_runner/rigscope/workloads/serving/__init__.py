"""Puts an OpenAI-compatible server under load."""

from bench_runner.workloads.base import Workload
from bench_runner.workloads.serving.measure import measure
from bench_runner.workloads.serving.plan import checked, plan
from bench_runner.workloads.serving.settings import ServingSettings

SERVING = Workload(
    kind="serving", settings=ServingSettings, plan=plan, measure=measure, check=checked
)
