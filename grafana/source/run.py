"""The Run dashboard: why was this run slow?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source import hardware
from grafana.source.boards import board, exporter_variable, result_variable, run_regions
from grafana.source.limits import FIGURES, GAIN, HOW_TO_READ, LIMITS
from grafana.source.panels import BAD, FIGURE, QUIET, WARNING, About, Column, Panel, listing
from grafana.source.queries import joined, of_run, renamed
from grafana.source.runs import NODE, STATUSES, TO_RUN, span_columns
from rigscope.workloads.registry import finding_descriptions
from rigscope_exporter.records.catalogue import CATALOGUE

_NO_RUN = "No run yet: run rigscope baseline"
_SEVERITIES = {
    "error": ("● error", BAD),
    "warning": ("● warning", WARNING),
    "info": ("● note", FIGURE),
}
_RATIOS = 'metric=~".*_ratio"'
_UNITS = {"number": "", "ratio": ", %", "seconds": ", s", "joules": ", J"}


def _own(metric: str, more: str = "") -> str:
    labels = f'run_id="$run_id", {more}' if more else 'run_id="$run_id"'
    return of_run(f"rigscope_run_{metric}{{{labels}}}")


def _header() -> Panel:
    info = f"max by (run_id, status, hostname, kind, subject, variant, case) ({_own('info')})"
    start, end = (
        joined(
            f"{info} * on (run_id) group_left () max by (run_id) "
            f"({_own(f'{side}_timestamp_seconds')})",
            "what",
            "kind",
            "subject",
            "variant",
            "case",
        )
        for side in ("start", "end")
    )
    return listing(
        About(
            "This run",
            "Click the run id to show the time of the run in the graphs below.",
            when_empty=_NO_RUN,
        ),
        [
            Column("Run", label="run_id", width=220, link=TO_RUN),
            Column("Status", label="status", width=90, meanings=STATUSES),
            NODE,
            Column("Benchmark", label="what"),
            Column("Started", f"1000 * {start}", unit="dateTimeAsIso", width=180),
            Column("Duration", f"{end} - {start}", unit="s", width=90),
            *span_columns(start, end),
        ],
        size=(24, 4),
    )


def _limit() -> Panel:
    limit = f"max by (resource, change) ({_own('limit_info')})"

    def beside(series: str, matchers: str) -> str:
        return f"{limit} * on () group_left () max({_own(series, matchers)})"

    return listing(
        About("Limit", HOW_TO_READ, when_empty="This kind of run has no limit"),
        [
            Column("", limit),
            Column("Limit", label="resource", width=180, meanings=LIMITS),
            *(
                Column(title, beside("value", f'metric="{metric}", stat="value"'), "", unit, 110)
                for metric, (title, unit) in FIGURES.items()
            ),
            Column("What would help", label="change"),
            Column("Gain from", beside("limit_gain_ratio", 'bound="low"'), unit=GAIN, width=90),
            Column("Gain to", beside("limit_gain_ratio", 'bound="high"'), unit=GAIN, width=80),
        ],
        size=(24, 4),
    )


def _findings() -> Panel:
    found = renamed(f"group by (code, severity) ({_own('finding')})", "meaning", "code")
    meanings = {code: (when, QUIET) for code, (_, when) in finding_descriptions().items()}
    return listing(
        About(
            "Findings",
            "Faults during the run. `rigscope runs show ID` gives the evidence and the fix.",
            when_empty="None",
        ),
        [
            Column("", found),
            Column("Severity", label="severity", width=100, meanings=_SEVERITIES),
            Column("Finding", label="code", width=175),
            Column("Threshold", label="meaning", meanings=meanings),
        ],
        size=(14, 8),
    )


def _figures() -> Panel:
    titles = {
        m.name: (m.title + _UNITS.get(m.unit, f", {m.unit}"), QUIET) for m in CATALOGUE.values()
    }
    value, tail = (
        f"max by (metric) ({_own('value', 'stat=' + stat)})" for stat in ('"value"', '"p99"')
    )
    value, tail = (
        f"100 * {q} and on (metric) {_own('value', _RATIOS)} or {q}" for q in (value, tail)
    )
    return listing(
        About(
            "Results",
            "Values use SI prefixes: m means 0.001, and k means 1000.",
            when_empty=_NO_RUN,
        ),
        [
            Column("Metric", label="metric", meanings=titles),
            Column("Mean", value, unit="si:", width=100),
            Column("p99", tail, unit="si:", width=100),
        ],
        size=(10, 8),
    )


def build() -> dashboard.Dashboard:
    variables = [
        result_variable("run_id", "Run", f"group by (run_id) {of_run('rigscope_run_info')}"),
        result_variable("hostname", "Node", f"group by (hostname) {_own('node')}"),
        exporter_variable(),
    ]
    rows = {
        "": [_header(), _limit(), _findings(), _figures()],
        "The node during the run": [*hardware.gpu_work(), *hardware.host_work()],
        "Temperature, power, memory and RDMA...": [
            *hardware.gpu_levels(),
            *hardware.rdma_traffic(),
        ],
    }
    return board(
        "Run", "Why was this run slow?", since="now-15m", variables=variables, rows=rows
    ).annotation(run_regions())
