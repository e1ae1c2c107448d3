"""The Run dashboard: how fast was this run, and why was it not faster?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source import hardware
from grafana.source.boards import board, exporter_variable, result_variable, run_regions
from grafana.source.limits import FIGURES, HOW_TO_READ, LIMIT, advice_columns
from grafana.source.panels import (
    BAD,
    FIGURE,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    figures,
    listing,
)
from grafana.source.queries import joined, labelled, of_run
from grafana.source.runs import NODE, STATUSES, TO_RUN, TOKENS, not_run, span_columns
from rigscope.workloads.registry import WORKLOADS, load_workload
from rigscope_exporter.records.catalogue import CATALOGUE, Unit

_SEVERITIES = {
    "error": ("● error", BAD),
    "warning": ("● warning", WARNING),
    "info": ("● note", FIGURE),
}
_GRAFANA_UNITS: dict[Unit, str] = {
    "seconds": "s",
    "bytes": "bytes",
    "bytes/s": "Bps",
    "flop/s": "flops",
    "tokens/s": TOKENS,
    "requests/s": "reqps",
    "ratio": "percentunit",
    "joules": "joule",
    "number": "short",
}
# A table has one unit for a whole column, so each result is scaled by the first row that fits it:
# the end of its name, its least value, the unit, and that unit's size.
_SCALES = (
    ("_seconds", 7200, "h", 3600),
    ("_seconds", 1, "s", 1),
    ("_seconds", 0, "ms", 1e-3),
    ("_bytes", 2**30, "GiB", 2**30),
    ("_bytes", 0, "MiB", 2**20),
    ("_bytes_per_second", 0, "GB/s", 1e9),
    ("_flops_per_second", 1e12, "TFLOP/s", 1e12),
    ("_flops_per_second", 0, "GFLOP/s", 1e9),
    ("tokens_per_second", 0, "tok/s", 1),
    ("_per_second(_meeting_slo)?", 0, "per second", 1),
    ("_joules", 3.6e6, "kWh", 3.6e6),
    ("_joules", 0, "J", 1),
    ("_ratio", 0, "%", 0.01),
)


def _own(metric: str, more: str = "") -> str:
    labels = f'run_id="$run_id", {more}' if more else 'run_id="$run_id"'
    return of_run(f"rigscope_run_{metric}{{{labels}}}")


def _values(metrics: str, stat: str = "value") -> str:
    selector = f'metric=~"{metrics}", stat="{stat}"'
    return f"max by (metric) ({_own('value', selector)})"


def _headlines() -> Panel:
    own = (name for kind in WORKLOADS for name in load_workload(kind).figures.headlines)
    names = dict.fromkeys([*own, "time_to_decode_seconds"])
    metrics = [CATALOGUE[name] for name in sorted(names, key=lambda n: n == "duration_seconds")]
    query = " or ".join(labelled(_values(m.name), name=m.title) for m in metrics)
    styles = {
        "|".join(m.title for m in metrics if m.unit == unit): {"unit": grafana_unit}
        for unit, grafana_unit in _GRAFANA_UNITS.items()
        if any(m.unit == unit for m in metrics)
    }
    about = About(
        "How fast it was", "The run's main results. Times are means.", when_empty="No results"
    )
    return figures(about, query, width=24, styles=styles)


def _header() -> Panel:
    info = f"group by (run_id, status, hostname, kind, subject, variant, case) ({_own('info')})"
    start, end = (f"max({_own(f'{side}_timestamp_seconds')})" for side in ("start", "end"))
    return listing(
        About(
            "This run",
            "Click the run id to show the time of the run in the graphs below.",
            when_empty=not_run("baseline"),
        ),
        [
            Column("", joined(info, "what", "kind", "subject", "variant", "case")),
            Column("Benchmark", label="what"),
            Column("Status", label="status", width=95, meanings=STATUSES),
            NODE,
            Column("Started", f"1000 * {start}", unit="dateTimeAsIso", width=180),
            Column("Run", label="run_id", width=220, link=TO_RUN),
            *span_columns(start, end),
        ],
        size=(24, 4),
        on="",
    )


def _limit() -> Panel:
    def gain(bound: str) -> str:
        own = _own("limit_gain_ratio", f'bound="{bound}"')
        return f"max({own})"

    return listing(
        About("Why it was not faster", HOW_TO_READ, when_empty="No limit was found for this run"),
        [
            Column("", f"group by (resource, change) ({_own('limit_info')})"),
            LIMIT,
            *advice_columns(gain),
            *(Column(title, _values(m), "", unit, 105) for m, (title, unit) in FIGURES.items()),
        ],
        size=(24, 4),
        on="",
    )


def _findings() -> Panel:
    # An older exporter has only the codes.
    told, all_found = _own("finding_info"), _own("finding")
    found = f"group by (code, severity, message) ({told} or on (code) {all_found})"
    return listing(
        About(
            "Findings",
            "What went wrong during the run. The command `runs show` with the run's id gives the "
            "evidence.",
            when_empty="None",
        ),
        [
            Column("", found),
            Column("Severity", label="severity", width=95, meanings=_SEVERITIES),
            Column("Finding", label="code", width=175),
            Column("What happened", label="message"),
        ],
        size=(14, 9),
    )


def _results() -> Panel:
    titles = {m.name: (m.title, QUIET) for m in CATALOGUE.values()}
    scaled = (
        labelled(f"{size} * ({_values(f'.*{ending}')} >= {least}) ^ 0", unit=unit)
        for ending, least, unit, size in _SCALES
    )
    sizes = " or on (metric) ".join([*scaled, labelled(f"{_values('.+')} ^ 0", unit=" ")])

    def in_unit(stat: str) -> str:
        return f"{_values('.+', stat)} / on (metric) group_left (unit) ({sizes})"

    return listing(
        About(
            "Results",
            "Every result of the run. For a distribution, the value is its mean.",
            when_empty="No results",
        ),
        [
            Column("Result", label="metric", meanings=titles),
            Column("Value", in_unit("value"), width=100),
            Column("p99", in_unit("p99"), width=100),
            Column("Unit", label="unit", width=100),
        ],
        size=(10, 9),
        sort="Result",
    )


def build() -> dashboard.Dashboard:
    variables = [
        result_variable("run_id", "Run", of_run("rigscope_run_info")),
        result_variable("hostname", "Node", _own("node")),
        exporter_variable(),
    ]
    rows = {
        "": [_headlines(), _limit(), _header(), _findings(), _results()],
        "The node during the run": [*hardware.use(), hardware.throttling(), *hardware.host_work()],
        "GPU clocks, temperature and power, and RDMA traffic...": [
            *hardware.gpu_levels(),
            *hardware.rdma_traffic(),
        ],
    }
    question = "How fast was this run, and why was it not faster?"
    return board("Run", question, since="now-15m", variables=variables, rows=rows).annotation(
        run_regions()
    )
