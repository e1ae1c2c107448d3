"""What every dashboard has: a datasource variable, links to the others, and numbered panels."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from grafana.source.panels import BAD, DATASOURCE, GOOD, WARNING, Panel

RUN_STATUSES = {
    "ok": ("ok", GOOD),
    "failed": ("failed", BAD),
    "interrupted": ("interrupted", WARNING),
}

_TAG = "rigscope"


def board(
    title: str,
    question: str,
    *,
    since: str,
    variables: Sequence[dashboard.QueryVariable],
    rows: Mapping[str, Sequence[Panel]],
) -> dashboard.Dashboard:
    """`rows` maps each row's title to its panels. The row named "" has no heading."""
    link = dashboard.DashboardLink("rigscope").type(models.DashboardLinkType.DASHBOARDS)
    result = (
        dashboard.Dashboard(title)
        .uid(f"rigscope-{title.lower()}")
        .description(question)
        .tags([_TAG])
        .readonly()
        .time(since, "now")
        .refresh("10s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(link.tags([_TAG]).keep_time(keep_time=True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data").type("prometheus"))
    )
    for choice in variables:
        result.with_variable(choice)
    number = 0
    for heading, panels in rows.items():
        if heading:
            result.with_row(dashboard.Row(heading).id(number := number + 1))
        for panel in panels:
            result.with_panel(panel.id(number := number + 1))
    return result


def variable(
    label: str, title: str, selector: str, *, many: bool = False
) -> dashboard.QueryVariable:
    """A choice among a label's values. It has the label's name."""
    choice = (
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.NATURAL_ASC)
    )
    if many:
        everything = models.VariableOption(text="All", value="$__all")
        choice.multi(multi=True).include_all(include_all=True).all_value(".*").current(everything)
    return choice


def with_end_time(runs: str) -> str:
    """For a selection of run_info: each run's end, in the milliseconds that Grafana expects."""
    return f"1000 * {runs} * on (instance, run_id) group_left () rigscope_run_end_timestamp_seconds"


def latest(metric: str, cases: str, stat: str = "value") -> str:
    """A result by case. Where several exporters hold a case, the one with its latest run wins."""
    return of_latest_run(f'rigscope_bench_{metric}{{{cases}, stat="{stat}"}}', cases)


def of_latest_run(series: str, cases: str) -> str:
    case = "hostname, subject, case, variant"
    newest = f"topk by ({case}) (1, rigscope_case_timestamp_seconds{{{cases}}})"
    return f"max by ({case}) ({series} and on (instance, {case}) {newest})"
