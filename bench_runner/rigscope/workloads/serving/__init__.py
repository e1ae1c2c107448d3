"""Puts an OpenAI-compatible server under load."""

from rigscope.run.workload import Workload
from rigscope.workloads.serving.measure import measure
from rigscope.workloads.serving.plan import checked, plan
from rigscope.workloads.serving.settings import ServingSettings

SERVING = Workload(
    kind="serving", settings=ServingSettings, plan=plan, measure=measure, check=checked
)
