"""The summary of one machine, which the Home and Node dashboards share."""

from grafana.source.hardware import cpu_utilisation, memory_used
from grafana.source.panels import BAD, GOOD, WARNING, About, Panel, figure, figures, verdict
from grafana.source.problems import silent
from grafana.source.queries import (
    CASE,
    HERE,
    here,
    interval,
    joined,
    labelled,
    latest,
    of_latest_run,
    renamed,
)

RUNS = 'rigscope_run_info and on (instance, run_id) rigscope_run_node{hostname="$hostname"}'
BASELINES = 'hostname="$hostname", kind="baseline"'
BANDWIDTH, MATMUL = "memory_bandwidth_bytes_per_second", "matmul_flops_per_second"
_HEALTH = {
    "0": ("Healthy", GOOD),
    "1": ("Warning", WARNING),
    "2": ("Critical", BAD),
    "3": ("No answer", BAD),
}


def _baseline(title: str, limits: str, unit: str, metric: str) -> Panel:
    """From the newest baseline of the device that has the fastest memory."""
    ended = of_latest_run(f"rigscope_case_timestamp_seconds{{{BASELINES}}}", BASELINES)
    # A run on some of the CPUs counts only if there is none on all of them.
    partial = f'rigscope_case_timestamp_seconds{{{BASELINES}, case=~".*threads=.*"}}'
    newest = (
        f"topk by (subject) (1, ({ended} unless on ({CASE}) {partial}) or on (subject) {ended})"
    )
    value = f"{latest(metric, BASELINES)} and topk(1, {latest(BANDWIDTH, BASELINES)} and {newest})"
    percent = f'count_values by ({CASE}) ("percent", round(100 * ({interval(metric, BASELINES)})))'
    value = f"({value}) * on ({CASE}) group_left (percent) {percent} or on ({CASE}) ({value})"
    named = renamed(renamed(value, "device", "subject"), "percent", "percent", "±$1%")
    for pattern, name in (("cpu", "CPU"), ("(cuda:.*|mps)", "GPU $1")):
        named = f'label_replace({named}, "device", "{name}", "subject", "{pattern}")'
    named = f'label_replace({named}, "threads", "$1", "case", ".*(threads=[0-9]+).*")'
    how = (
        "The baseline of the device with the fastest memory, and its 95% confidence interval. "
        f"It limits how fast a model can {limits}."
    )
    about = About(title, how, unit, "No baseline yet")
    return figures(about, joined(named, "name", "device", "variant", "threads", "percent"), width=5)


def tiles() -> list[Panel]:
    health = f"3 * group({silent(HERE)}) or max({here('health_status')})"
    gpus = f"avg({here('gpu_utilization_ratio')})"
    working = f"{labelled(gpus, name='GPUs')} or {labelled(cpu_utilisation(), name='CPU')}"
    return [
        verdict(
            About("Health", "The worst problem that the health checks find.", when_empty="Unknown"),
            health,
            _HEALTH,
        ),
        _baseline("Memory bandwidth", "generate tokens", "Bps", BANDWIDTH),
        _baseline("Matrix throughput", "read a prompt, or train", "flops", MATMUL),
        figures(
            About(
                "Utilisation now", "The mean of the GPUs, and of the CPU's cores.", "percentunit"
            ),
            working,
            width=5,
        ),
        figure(
            About(
                "RAM in use", "Share of memory that is not available to programs.", "percentunit"
            ),
            memory_used(),
            width=5,
        ),
    ]
