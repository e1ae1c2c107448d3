"""The tables and rankings of results, and the links between dashboards."""

from collections.abc import Sequence

from grafana.source.panels import BAD, GOOD, MOST_ROWS, WARNING, About, Column, Panel, bars, listing
from grafana.source.queries import joined, of_latest_run

STATUSES = {"ok": ("ok", GOOD), "failed": ("failed", BAD), "interrupted": ("interrupted", WARNING)}
TOKENS, JOULES = "suffix:tok/s", "joule"
MARGIN_SECONDS = 15  # around a run, so that even a short one has a few scrapes
MOST_BARS = 5

_SOURCE = "${datasource:queryparam}"
TO_NODE = (
    "/d/rigscope-node?var-hostname=${__data.fields.Node:percentencode}"
    f"&${{__url_time_range}}&{_SOURCE}"
)
TO_RUN = (
    "/d/rigscope-run?var-run_id=${__data.fields.Run}"
    f"&from=${{__data.fields.from.numeric}}&to=${{__data.fields.to.numeric}}&{_SOURCE}"
)
NODE = Column("Node", label="hostname", width=130, link=TO_NODE)


def span_columns(start: str, end: str) -> list[Column]:
    """What TO_RUN needs, from queries for a run's times in seconds."""
    return [
        Column("from", f"1000 * floor({start} - {MARGIN_SECONDS})", hidden=True),
        Column("to", f"1000 * ceil({end} + {MARGIN_SECONDS})", hidden=True),
    ]


def run_table(runs: str, when_empty: str, *, width: int = 24, height: int = 8) -> Panel:
    """A table of the latest runs. `runs` is a query that selects run_info series."""
    labels = "run_id, status, hostname, kind, subject, variant, case"

    def figure(metric: str) -> str:
        value = f"max by ({labels}) (({runs}) * on (instance, run_id) group_left () {metric})"
        return joined(value, "what", "kind", "subject", "variant", "case")

    start, end = (figure(f"rigscope_run_{side}_timestamp_seconds") for side in ("start", "end"))
    findings = figure('count by (instance, run_id) (rigscope_run_finding{severity!="info"})')
    return listing(
        About(
            "Latest runs",
            "Click a run to see its results, and its node's telemetry.",
            when_empty=when_empty,
        ),
        [
            Column("Ended", f"1000 * topk({MOST_ROWS}, {end})", unit="dateTimeFromNow", width=140),
            Column("Status", label="status", width=90, meanings=STATUSES),
            Column("Findings", findings, width=85, limits=(1, 1000)),
            NODE,
            Column("Benchmark", label="what"),
            Column("Run", label="run_id", width=200, link=TO_RUN),
            *span_columns(start, end),
        ],
        size=(width, height),
        sort="-Ended",
    )


def result_table(
    about: About, cases: str, columns: Sequence[Column], *, sort: str, height: int = 8
) -> Panel:
    """A row for each case, from its latest successful run."""
    ended = of_latest_run(f"rigscope_case_timestamp_seconds{{{cases}}}", cases)
    rows = Column(
        "Measured", f"1000 * topk({4 * MOST_ROWS}, {ended})", unit="dateTimeFromNow", width=135
    )
    names = [Column("Subject", label="name", width=190), NODE, Column("Case", label="case")]
    whole = [
        c._replace(query=c.query and joined(c.query, "name", "subject", "variant"))
        for c in (*names, rows, *columns)
    ]
    return listing(about, whole, size=(24, height), sort=sort)


def titled(query: str) -> str:
    return joined(query, "title", "subject", "variant", "hostname", "case", "note")


def ranking(about: About, query: str, *, higher_is_better: bool = False, width: int = 8) -> Panel:
    best = "sort_desc(topk" if higher_is_better else "sort(bottomk"
    return bars(about, "{{title}}", f"{best}({MOST_BARS}, {titled(query)}))", width=width)
