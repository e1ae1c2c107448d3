"""What every dashboard has: a datasource variable, links to the others, and numbered panels."""

from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from grafana.source.panels import DATASOURCE, RUN, Panel

_TAG = "rigscope"
_NOT_IN_MENU: Any = None  # the builders would put links and toggles in a menu


def board(
    title: str,
    question: str,
    *,
    since: str,
    variables: Sequence[dashboard.QueryVariable],
    rows: Mapping[str, Sequence[Panel]],
) -> dashboard.Dashboard:
    """`rows` maps each row's title to its panels. The row named "" has no heading.

    A row whose title ends in "..." starts collapsed, so that a machine without that hardware does
    not show a screen of empty graphs.
    """
    link = dashboard.DashboardLink("rigscope").type(models.DashboardLinkType.DASHBOARDS)
    link.placement(_NOT_IN_MENU)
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
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    for choice in variables:
        result.with_variable(choice)
    number = 0
    for heading, panels in rows.items():
        row = dashboard.Row(heading.removesuffix("...")).id(number := number + 1)
        numbered = [panel.id(number := number + 1) for panel in panels]
        if heading.endswith("..."):
            for panel in numbered:
                row.with_panel(panel)
            numbered = []
        if heading:
            result.with_row(row)
        for panel in numbered:
            result.with_panel(panel)
    return result


def variable(
    label: str, title: str, selector: str, *, many: bool = False
) -> dashboard.QueryVariable:
    """A dashboard variable that lists a label's values, and is named after the label."""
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


def result_variable(label: str, title: str, query: str) -> dashboard.QueryVariable:
    """A variable that lists a label's values in a query's result, in descending order."""
    choice = variable(label, title, "").query(f"query_result({query})")
    return choice.regex(f'/{label}="([^"]+)"/').sort(models.VariableSort.ALPHABETICAL_DESC)


def node_variables() -> list[dashboard.QueryVariable]:
    # At each refresh, Grafana would replace a host that has no exporter with the first that has.
    node = variable("hostname", "Node", "rigscope_host_info")
    return [node.refresh(models.VariableRefresh.ON_DASHBOARD_LOAD), exporter_variable()]


def exporter_variable() -> dashboard.QueryVariable:
    return variable("instance", "Exporter", 'rigscope_host_info{hostname="$hostname"}')


def case_variables(kinds: str, subject_title: str) -> list[dashboard.QueryVariable]:
    titles = {"hostname": "Machine", "subject": subject_title, "case": "Case"}
    cases = f'rigscope_case_last_ok{{kind=~"{kinds}"}}'
    return [variable(label, title, cases, many=True) for label, title in titles.items()]


def chosen_cases(kind: str) -> str:
    return f'kind="{kind}", hostname=~"$hostname", subject=~"$subject", case=~"$case"'


def run_regions() -> dashboard.AnnotationQuery:
    """Shades the node's runs, even one that was over before it was first scraped."""
    own = 'rigscope_run_node{hostname="$hostname"} @ end()'
    started, ended = (f"rigscope_run_{side}_timestamp_seconds @ end()" for side in ("start", "end"))
    during = f"({started} <= time()) and ({ended} >= time()) and on (instance, run_id) {own}"
    return (
        dashboard.AnnotationQuery()
        .name("Runs")
        .placement(_NOT_IN_MENU)
        .datasource(DATASOURCE)
        .enable(enable=True)
        .icon_color(RUN)
        .expr(f"(rigscope_run_info @ end()) and on (instance, run_id) ({during})")
        .step("5s")
        .title_format("{{kind}} {{subject}}")
        .text_format("{{case}} {{status}} {{run_id}}")
    )
