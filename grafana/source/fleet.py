"""The Fleet dashboard: is anything wrong, and where? Which GPUs are free?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, variable
from grafana.source.gpu_states import (
    CRITICAL,
    FREE,
    NOT_KNOWN,
    RECORDED_STATES,
    STATES,
    STATES_HELP,
    WARNED,
    idle_jobs,
)
from grafana.source.panels import (
    BAD,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    figure,
    figures,
    graph,
    grid,
    listing,
)
from grafana.source.problems import ALL_NODES, problem_count, problem_table, silent
from grafana.source.queries import first_of, labelled, latest, node_names, renamed, with_hostname
from grafana.source.runs import NODE, not_run, run_table

_BASELINES = 'kind="baseline"'
_NO_RULES = "No GPU, or the rules are not loaded"
_SEVERITIES = {
    "critical": ("critical", BAD),
    "warning": ("warning", WARNING),
    "info": ("info", QUIET),
}
_HEALTHY, _DOWN = -2, CRITICAL + 1  # beside the states of a GPU

# The nodes that the filters leave. For a model or a user, All matches only an empty label. So it
# selects every node by `up`, and reads no series of the GPUs.
_EMPTY = "()"
_CHOSEN = (
    node_names('hostname=~"$hostname"')
    + ' and on (instance) (rigscope_gpu_info{model=~"$model"} or up{model=~"$model"})'
    + ' and on (instance) (rigscope_gpu_allocation_info{user=~"$user"} or up{user=~"$user"})'
)
_GPUS = f"{RECORDED_STATES} and on (instance) ({_CHOSEN})"


def _tiles() -> list[Panel]:
    # A state that no GPU is in has the count 0, but only if there are GPUs. The sum is in the
    # order of its left side.
    zeros = " or ".join(labelled("vector(0)", name=state) for state in STATES)
    any_gpu = f'{RECORDED_STATES}{{gpu="0"}} and on (instance) ({_CHOSEN})'
    counts = f'({zeros}) + (count_values("name", {_GPUS}) or {zeros}) and on () ({any_gpu})'
    for state, (name, _) in STATES.items():
        counts = f'label_replace({counts}, "name", "{name}", "name", "{state}")'
    styles = {
        name: {
            "thresholds": {
                "mode": "absolute",
                "steps": [{"value": None, "color": QUIET}, {"value": 1, "color": colour}],
            }
        }
        for name, colour in STATES.values()
    }
    return [
        figure(
            About("Problems", "The number of current problems.", when_empty="No exporter"),
            problem_count(ALL_NODES, _CHOSEN),
            zero_is_good=True,
        ),
        figure(
            About("Nodes", "Nodes with an exporter, also if it is down.", when_empty="None"),
            f"count({_CHOSEN})",
        ),
        figures(About("GPUs", STATES_HELP, when_empty=_NO_RULES), counts, width=16, styles=styles),
    ]


def _grid() -> Panel:
    status = "rigscope_health_status"
    health = first_of(
        "instance",
        {
            _DOWN: silent(ALL_NODES),
            CRITICAL: f"{status} == 2",
            WARNED: f"{status} == 1",
            _HEALTHY: f"{status} == 0",
            NOT_KNOWN: "rigscope_exporter_info",
        },
    )
    cells = f"{labelled(health, gpu='-1')} or {labelled(health, gpu='-2')} or {RECORDED_STATES}"
    about = About(
        "Nodes and their GPUs",
        f"Every node, worst first. {STATES_HELP}",
        when_empty="No exporter is scraped",
    )
    meanings = STATES | {str(_HEALTHY): ("healthy", "transparent"), str(_DOWN): ("down", BAD)}
    query = f"max by (hostname, gpu) ({with_hostname(cells, _CHOSEN)})"
    return grid(about, query, NODE, meanings, size=(13, 12))


def _free_gpus() -> Panel:
    free = f"rigscope_gpu_info and on (instance, gpu) {RECORDED_STATES} == {FREE}"
    return listing(
        About(
            "Free GPUs",
            "GPUs without an owner, work or a problem. A GPU that MIG has split is free only if "
            "all its instances are.",
            when_empty="None, or the rules are not loaded",
        ),
        [
            NODE,
            Column("Model", label="model"),
            Column(
                "Free", with_hostname(f"count by (instance, model) ({free})", _CHOSEN), width=55
            ),
        ],
        size=(11, 6),
        sort=["-Free", "Node"],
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
        # A node's GPUs share their driver.
        _minority('rigscope_gpu_info{gpu="0"}', "driver", "GPU driver"),
        _minority("rigscope_hca_info", "firmware", "HCA firmware"),
        _slow_baseline("memory_bandwidth_bytes_per_second", "Bandwidth"),
        _slow_baseline("matmul_flops_per_second", "Matrix speed"),
    )
    return listing(
        About(
            "Nodes that differ",
            "Nodes whose driver or firmware is not the most common version, or whose baseline is "
            "below 90% of the median of nodes with the same CPU.",
            when_empty="No differences",
        ),
        [
            Column("", f"group by (hostname, what, has) ({' or '.join(odd)})"),
            NODE,
            Column("Differs in", label="what", width=125),
            Column("Details", label="has"),
        ],
        size=(12, 7),
        sort="Node",
    )


def _alerts() -> Panel:
    firing = 'ALERTS{alertstate="firing", alertname=~"Rigscope.*"}'
    firing = f"group by (hostname, alertname, severity) ({firing})"
    return listing(
        About(
            "Firing alerts",
            "docs/alerts.md says what to do about each alert.",
            when_empty="None, or the rules are not loaded",
        ),
        [
            Column("", f'label_replace({firing}, "alert", "$1", "alertname", "Rigscope(.*)")'),
            Column("Severity", label="severity", width=85, meanings=_SEVERITIES),
            NODE,
            Column("Alert", label="alert"),
        ],
        size=(12, 7),
        sort=["Severity", "Node"],
    )


def _history() -> list[Panel]:
    return [
        graph(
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
        ),
        graph(
            About("GPU power", "The total power that all GPUs draw.", "watt", _NO_RULES),
            {"all GPUs": "fleet:rigscope_gpu_power_watts:sum"},
            width=12,
        ),
    ]


def build() -> dashboard.Dashboard:
    filters = [
        variable("hostname", "Nodes", "rigscope_host_info", many=True),
        variable("model", "With GPU", "rigscope_gpu_info", many=True, when_none="(none)").all_value(
            _EMPTY
        ),
        variable(
            "user", "With user", "rigscope_gpu_allocation_info", many=True, when_none="(none)"
        ).all_value(_EMPTY),
    ]
    rows = {
        "": [
            *_tiles(),
            _grid(),
            _free_gpus(),
            idle_jobs((11, 6), names=_CHOSEN),
            problem_table(ALL_NODES, (24, 8), _CHOSEN),
        ],
        "All nodes, whatever the filters": [
            _alerts(),
            _odd_ones(),
            run_table("rigscope_run_info", not_run("baseline")),
        ],
        "GPU use and power of all nodes over time...": _history(),
    }
    question = "Is anything wrong, and where? Which GPUs are free?"
    return board("Fleet", question, since="now-1h", variables=filters, rows=rows).refresh("30s")
