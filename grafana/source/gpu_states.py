"""What each GPU is doing, and for whom. The Fleet, Node and Usage dashboards agree on it."""

from typing import Any

from grafana.source.panels import (
    BAD,
    FIGURE,
    GOOD,
    IDLE,
    UNKNOWN,
    WARNING,
    About,
    Column,
    Panel,
    listing,
)
from grafana.source.problems import ALL_NODES
from grafana.source.queries import NAMES, first_of, joined, renamed, with_hostname
from grafana.source.runs import NODE
from rigscope_exporter.probes.readings import Holder
from rigscope_exporter.usage.metrics import IDLE_UTILIZATION

IDLE_SECONDS = 60
RECORDED_STATES = "gpu:rigscope_gpu:state"
OWNER = ", ".join(Holder._fields)
FREE, BUSY, HELD_IDLE, NOT_KNOWN, WARNED, CRITICAL = range(6)
STATES = {
    str(FREE): ("free", GOOD),
    str(BUSY): ("busy", FIGURE),
    str(HELD_IDLE): ("idle", IDLE),
    str(NOT_KNOWN): ("unknown", UNKNOWN),
    str(WARNED): ("warning", WARNING),
    str(CRITICAL): ("critical", BAD),
}
STATES_HELP = (
    f"An idle GPU is held by someone, but has done no work for {IDLE_SECONDS} s. A free GPU has "
    "no owner and no work. A GPU with a problem counts only as warning or critical."
)


def gpu_states(nodes: str) -> str:
    """A series for each GPU, with the labels `instance` and `gpu`. Its value is a key of STATES."""

    def gpus(metric: str, more: str = "") -> str:
        return f"rigscope_{metric}{{{nodes}, {more}}}"

    def problem(severity: str) -> str:
        found = gpus("health_problem", f'severity="{severity}"')
        return f"({found} unless on (gpu) vector(1))"  # it drops those without the label

    idle = f"min by (instance, gpu) ({gpus('gpu_allocation_idle_seconds')}) >= {IDLE_SECONDS}"
    # This also finds a holder whose processes are not visible.
    holds_memory = gpus("health_notice", 'check="gpu_memory_held_idle"')
    known = {
        CRITICAL: problem("critical"),
        WARNED: problem("warning"),
        HELD_IDLE: f"{idle} or {holds_memory}",
        BUSY: gpus("gpu_allocation_info"),
        FREE: gpus("gpu_mig_info"),  # it has no utilisation
    }
    # Each metric is read once, which matters on a large fleet.
    works = f"{gpus('gpu_utilization_peak_ratio')} >= bool {IDLE_UTILIZATION}"
    silent = f"{CRITICAL} - {CRITICAL - NOT_KNOWN} * {gpus('gpu_up')}"
    rest = f"{FREE} + {BUSY - FREE} * ({works}) or {silent}"
    return f"{first_of('instance, gpu', known)} or max by (instance, gpu) ({rest})"


def state_rules() -> list[dict[str, Any]]:
    """On a large fleet, the states take too long to work out for each panel."""
    rule = {"record": RECORDED_STATES, "expr": gpu_states(ALL_NODES)}
    return [{"name": "rigscope-gpu-states", "rules": [rule]}]


def with_owner(query: str) -> str:
    """Adds the label `owner`, such as "alice  vision  job 4711"."""
    query = renamed(query, "job_name", "slurm_job", "job $1")
    parts = ("user", "account", "job_name", "workload_namespace", "workload_pod_name")
    return joined(query, "owner", *parts)


def idle_jobs(size: tuple[int, int], matchers: str = "", names: str = NAMES) -> Panel:
    keys = f"instance, {OWNER}"
    idle = f"rigscope_gpu_allocation_idle_seconds{{{matchers}}} >= {IDLE_SECONDS}"
    held = f"count by ({keys}) (rigscope_gpu_allocation_info{{{matchers}}})"
    return listing(
        About(
            "Idle jobs now",
            f"Owners whose GPUs or MIG instances have done no work for {IDLE_SECONDS} s or more. "
            "Held is all that the owner has on that node.",
            when_empty="No job is idle",
        ),
        [
            Column("Owner", label="owner"),
            NODE,
            Column(
                "Idle", with_owner(with_hostname(f"count by ({keys}) ({idle})", names)), width=55
            ),
            Column("Held", held, width=55),
            Column("For", f"min by ({keys}) ({idle})", unit="s", width=90, decimals=0),
        ],
        size=size,
        sort=["-Idle", "-For"],
        on=keys,
    )
