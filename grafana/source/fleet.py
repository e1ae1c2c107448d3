"""The Fleet dashboard: is anything wrong, and where? No panel grows with the number of nodes."""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board
from grafana.source.panels import (
    BAD,
    MOST_ROWS,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    figure,
    graph,
    listing,
)
from grafana.source.problems import problem_count, problem_table
from grafana.source.queries import labelled, latest, renamed, with_hostname
from grafana.source.runs import NODE, run_table

_ALL = 'instance!=""'
_BASELINES = 'kind="baseline"'
_NO_GPU = "No GPU"
_NO_RULES = "No GPU, or Prometheus lacks the recording rules"
_IDLE = "rigscope_gpu_utilization_peak_ratio < 0.02"
_SEVERITIES = {
    "critical": ("critical", BAD),
    "warning": ("warning", WARNING),
    "info": ("info", QUIET),
}


def _tiles() -> list[Panel]:
    return [
        figure(
            About(
                "Problems",
                "The number of current problems. They are listed below.",
                when_empty="No exporter",
            ),
            problem_count(_ALL),
            zero_is_good=True,
        ),
        figure(
            About("Nodes", "Exporters that answer.", when_empty="None"),
            "count(rigscope_exporter_info)",
        ),
        figure(About("Working GPUs", "GPUs that answer."), "sum(rigscope_gpu_up) or vector(0)"),
        figure(
            About(
                "GPU utilisation", "The mean utilisation of all GPUs now.", "percentunit", _NO_GPU
            ),
            "avg(rigscope_gpu_utilization_ratio)",
        ),
        figure(
            About("GPU power", "The total power that all GPUs draw.", "watt", _NO_GPU),
            "sum(rigscope_gpu_power_watts)",
        ),
        figure(
            About("Idle GPUs", "GPUs that did no work in the last minute.", when_empty=_NO_GPU),
            f"count({_IDLE}) or 0 * group(rigscope_gpu_up)",
        ),
    ]


def _next_steps() -> Panel:
    steps = {
        "GPUs": (
            "rigscope_gpu_up",
            "rigscope watch -- YOUR_JOB",
            "None. Benchmarks can use the CPU.",
        ),
        "RDMA ports": (
            "rigscope_hca_up",
            "See the Fabric dashboard",
            "None. A single node needs none.",
        ),
        "Baselines": (
            'rigscope_case_last_ok{kind="baseline"}',
            "rigscope compare --fleet",
            "rigscope baseline",
        ),
        "Ollama cases": (
            'rigscope_case_last_ok{kind="ollama"}',
            "rigscope recommend",
            "rigscope ollama",
        ),
        "Serving cases": (
            'rigscope_case_last_ok{kind="serving"}',
            "rigscope report --output r.html",
            "rigscope serving --url URL",
        ),
    }
    rows = " or ".join(
        f"({labelled(f'count({series})', found=name, next=then)} or on () "
        f"{labelled('vector(0)', found=name, next=first)})"
        for name, (series, then, first) in steps.items()
    )
    columns = [
        Column("Found", label="found", width=125),
        Column("Count", rows, width=70),
        Column("Try next", label="next"),
    ]
    return listing(
        About(
            "Found so far",
            "The hardware and results that the exporters report, and what to try next.",
        ),
        columns,
        size=(8, 7),
    )


def _minority(info: str, label: str, what: str) -> str:
    """The nodes whose version is not the most common for that model of device."""
    nodes = f"group by (instance, model, {label}) ({info})"
    counts = f"count by (model, {label}) ({nodes})"
    rare = f"{counts} < on (model) group_left () max by (model) ({counts})"
    return labelled(
        renamed(with_hostname(f"{nodes} and on (model, {label}) ({rare})"), "has", label), what=what
    )


def _slow_baseline(metric: str, what: str) -> str:
    cpus = "topk by (hostname) (1, group by (hostname, cpu) (rigscope_host_info))"
    own = f"({latest(metric, _BASELINES)} * on (hostname) group_left (cpu) {cpus})"
    slow = (
        f"{own} < on (cpu, subject, case) group_left () 0.9 * quantile by (cpu, subject, case) "
        f"(0.5, {own})"
    )
    return labelled(renamed(slow, "has", "subject", "$1 below 90% of the median"), what=what)


def _odd_ones() -> Panel:
    odd = (
        _minority("rigscope_gpu_info", "driver", "GPU driver"),
        _minority("rigscope_hca_info", "firmware", "HCA firmware"),
        _slow_baseline("memory_bandwidth_bytes_per_second", "Bandwidth"),
        _slow_baseline("matmul_flops_per_second", "Matrix speed"),
    )
    rows = f"topk({MOST_ROWS}, group by (hostname, what, has) ({' or '.join(odd)}))"
    return listing(
        About(
            "Nodes that differ",
            "Nodes whose driver or firmware is not the most common version, or whose baseline is "
            "below 90% of the median of nodes with the same CPU.",
            when_empty="No differences",
        ),
        [
            Column("", rows),
            NODE,
            Column("Differs in", label="what", width=125),
            Column("Details", label="has"),
        ],
        size=(8, 7),
    )


def _nodes() -> list[Panel]:
    counts = f"count by (instance) ({_IDLE}) or 0 * group by (instance) (rigscope_exporter_info)"
    idle = f"sort_desc(topk({MOST_ROWS}, {with_hostname(counts)}))"
    # An alert about a result names its own host, which need not be the exporter's.
    of_nodes, of_results = (
        f'group by (instance, hostname, alertname, severity) (ALERTS{{alertstate="firing", '
        f'alertname=~"Rigscope.*", hostname{sign}""}})'
        for sign in ("=", "!=")
    )
    unnamed = renamed(of_nodes, "hostname", "instance")
    firing = f"{with_hostname(of_nodes)} or on (instance, alertname) {unnamed} or {of_results}"
    named = f'label_replace({firing}, "alert", "$1", "alertname", "Rigscope(.*)")'
    return [
        listing(
            About(
                "Nodes",
                f"Up to {MOST_ROWS} nodes, sorted by their number of idle GPUs. "
                "The Node dashboard lists every node.",
            ),
            [NODE._replace(width=0), Column("Idle GPUs", idle, width=100)],
            size=(8, 7),
        ),
        _odd_ones(),
        listing(
            About(
                "Firing alerts",
                "docs/alerts.md says what to do about each alert.",
                when_empty="None, or the rules are not loaded",
            ),
            [
                Column("", f"topk({MOST_ROWS}, {named})"),
                Column("Severity", label="severity", width=85, meanings=_SEVERITIES),
                NODE,
                Column("Alert", label="alert"),
            ],
            size=(8, 7),
            sort="Severity",
        ),
    ]


def build() -> dashboard.Dashboard:
    use = graph(
        About(
            "GPU use",
            "All GPUs together. High memory use with low utilisation means wasted capacity.",
            "percentunit",
            _NO_RULES,
        ),
        {
            "utilisation": "fleet:rigscope_gpu_utilization_ratio:avg",
            "memory in use": "fleet:rigscope_gpu_memory_used:ratio",
        },
        width=12,
    )
    power = graph(
        About("GPU power over time", "The total power that all GPUs draw.", "watt", _NO_RULES),
        {"all GPUs": "fleet:rigscope_gpu_power_watts:sum"},
        width=12,
    )
    runs = run_table("rigscope_run_info", "No runs yet: run rigscope baseline")
    first = [*_tiles(), problem_table(_ALL, (16, 7)), _next_steps(), use, power, *_nodes(), runs]
    return board(
        "Fleet", "Is anything wrong, and where?", since="now-1h", variables=[], rows={"": first}
    )
