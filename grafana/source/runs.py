"""The tables and rankings of results, and the links between dashboards."""

from collections.abc import Sequence

from grafana.source.panels import BAD, GOOD, MOST_ROWS, WARNING, About, Column, Panel, listing
from grafana.source.queries import CASE, interval, joined, latest, of_latest_run

STATUSES = {"ok": ("ok", GOOD), "failed": ("failed", BAD), "interrupted": ("interrupted", WARNING)}
TOKENS, JOULES = "suffix:tok/s", "joule"
MARGIN_SECONDS = 15  # around a run, so that even a short one has a few scrapes
MOST_BARS = 5
INTERVAL_HELP = "± is the 95% confidence interval. It is orange from 10%, and red from 50%."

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


def command(arguments: str) -> str:
    """As a user of the Compose stack types it."""
    return f"docker compose run --rm runner {arguments}"


def not_run(arguments: str) -> str:
    return f"No results yet. Run: {command(arguments)}"


def interval_column(metric: str, cases: str, title: str = "±") -> Column:
    query = interval(metric, cases)
    return Column(title, query, unit="percentunit", width=70, limits=(0.1, 0.5), decimals=0)


def span_columns(start: str, end: str) -> list[Column]:
    """What TO_RUN needs, from queries for a run's times in seconds."""
    return [
        Column("from", f"1000 * floor({start} - {MARGIN_SECONDS})", hidden=True),
        Column("to", f"1000 * ceil({end} + {MARGIN_SECONDS})", hidden=True),
    ]


def run_table(runs: str, when_empty: str, *, width: int = 24, height: int = 8) -> Panel:
    """A table of the latest runs. `runs` is a query that selects run_info series."""
    start, end = (
        f"max by (run_id) (rigscope_run_{side}_timestamp_seconds)" for side in ("start", "end")
    )
    info = f"group by (run_id, status, hostname, kind, subject, variant, case) ({runs})"
    newest = f"1000 * topk({MOST_ROWS}, {info} * on (run_id) group_left () {end})"
    findings = (
        'count by (run_id) (group by (run_id, code) (rigscope_run_finding{severity!="info"}))'
    )
    return listing(
        About(
            "Latest runs",
            f"The latest {MOST_ROWS} runs. Click one to see its results, and its node's telemetry.",
            when_empty=when_empty,
        ),
        [
            Column(
                "Ended",
                joined(newest, "what", "kind", "subject", "variant", "case"),
                unit="dateTimeFromNow",
                width=150,
            ),
            Column("Status", label="status", width=95, meanings=STATUSES),
            Column("Findings", findings, width=85, limits=(1, 1000)),
            NODE,
            Column("Benchmark", label="what"),
            Column("Run", label="run_id", width=220, link=TO_RUN),
            *span_columns(start, end),
        ],
        size=(width, height),
        sort="-Ended",
        on="run_id",
    )


def case_rows(cases: str) -> str:
    """When each case's latest successful run ended, in milliseconds, with the label `name`."""
    ended = of_latest_run(f"rigscope_case_timestamp_seconds{{{cases}}}", cases)
    return joined(f"1000 * {ended}", "name", "subject", "variant")


def measured_column(rows: str) -> Column:
    return Column("Measured", rows, unit="dateTimeFromNow", width=150)


def result_table(
    about: About, cases: str, columns: Sequence[Column], *, sort: Sequence[str], height: int = 8
) -> Panel:
    """A row for each case, from its latest successful run."""
    names = [Column("Model", label="name", width=180), NODE, Column("Case", label="case")]
    whole = [*names, measured_column(case_rows(cases)), *columns]
    return listing(about, whole, size=(24, height), sort=sort, on=CASE)


def titled(query: str) -> str:
    return joined(query, "title", "subject", "variant", "hostname", "case", "note")


def ranking(
    about: About, metric: str, cases: str, *, largest_first: bool = False, query: str = ""
) -> Panel:
    """Bars of a result, each beside its confidence interval. `query` replaces the result's own."""
    best = (
        f"{'topk' if largest_first else 'bottomk'}({MOST_BARS}, {query or latest(metric, cases)})"
    )
    columns = [
        Column("Case", label="title"),
        Column("Result", titled(best), unit=about.unit, width=260, has_bar=True),
        interval_column(metric, cases),
    ]
    about = about._replace(how_to_read=f"{about.how_to_read} {INTERVAL_HELP}")
    return listing(
        about, columns, size=(12, 7), sort="-Result" if largest_first else "Result", on=CASE
    )
