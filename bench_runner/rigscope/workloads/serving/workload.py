"""`rigscope serving`."""

from rigscope.run.cost import add_cost
from rigscope.run.workload import Figures, Workload
from rigscope.workloads.serving.conduct import conduct
from rigscope.workloads.serving.findings import RULES
from rigscope.workloads.serving.limit import find_limit
from rigscope.workloads.serving.measure import measure
from rigscope.workloads.serving.plan import checked, plan
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.serving.view import report

_FIGURES = Figures(
    headlines=(
        *("inputs_per_second", "output_tokens_per_second", "ttft_seconds", "tpot_seconds"),
        *("goodput_requests_per_second", "valid_output_ratio"),
    ),
    columns=("e2e_latency_seconds",),
    untested=(
        *("client_queue_seconds", "chunk_gap_seconds", "itl_seconds", "input_tokens_per_second"),
        *("slo_attainment_ratio", "requests_unsent", "server_preemptions", "server_queue_seconds"),
        *("server_prefill_seconds", "server_decode_seconds"),
        "peak_ram_bytes",  # a server's memory use depends on what it did before
    ),
)

WORKLOAD = Workload(
    "serving",
    ServingSettings,
    measure,
    _FIGURES,
    plan=plan,
    check=checked,
    conduct=conduct,
    review=add_cost,
    view=report,
    limit=find_limit,
    rules=RULES,
    advice={"gpu_starved": "Raise the load, or look at the server's CPU."},
)
