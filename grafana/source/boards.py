"""What every dashboard has: a datasource variable, links to the others, and numbered panels."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from grafana.source.panels import DATASOURCE, RUN, Panel
from grafana.source.queries import labelled

_TAG = "rigscope"
_COLUMNS = 24
_NOT_IN_MENU: Any = None  # the builders would put links and toggles in a menu


def board(
    title: str,
    question: str,
    *,
    since: str,
    variables: Sequence[dashboard.QueryVariable | dashboard.TextBoxVariable],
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
    number, layout = 0, _Layout()
    for heading, panels in rows.items():
        row = dashboard.Row(heading.removesuffix("...")).id(number := number + 1)
        if heading:
            row.grid_pos(layout.place(_COLUMNS, 1))
        is_collapsed = heading.endswith("...")
        within = copy.deepcopy(layout) if is_collapsed else layout  # it takes no room until opened
        for panel in panels:
            size = panel.build().grid_pos or models.GridPos()
            panel.id(number := number + 1).grid_pos(within.place(size.w, size.h))
            if is_collapsed:
                row.with_panel(panel)
        if heading:
            result.with_row(row)
        if not is_collapsed:
            for panel in panels:
                result.with_panel(panel)
    return result


class _Layout:
    """Puts each panel at the highest free place, so that two can stand beside a tall one."""

    def __init__(self) -> None:
        self._floor = [0] * _COLUMNS

    def place(self, width: int, height: int) -> models.GridPos:
        y, x = min((max(self._floor[x : x + width]), x) for x in range(_COLUMNS - width + 1))
        self._floor[x : x + width] = [y + height] * width
        return models.GridPos(h=height, w=width, x=x, y=y)


def variable(
    label: str, title: str, selector: str, *, many: bool = False, when_none: str = ""
) -> dashboard.QueryVariable:
    """A dashboard variable that lists a label's values, and is named after the label.

    With `when_none`, it lists the values at the end of the time shown, or else that text.
    """
    choice = (
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.NATURAL_ASC)
    )
    if when_none:
        values = f"group by ({label}) ({selector}) unless on ({label}) vector(1)"
        blank = labelled("vector(1)", **{label: when_none})
        choice.query(f"query_result(({values}) or on () {blank})").regex(f'/{label}="([^"]+)"/')
    if many:
        everything = models.VariableOption(text="All", value="$__all")
        choice.multi(multi=True).include_all(include_all=True).all_value(".*").current(everything)
    return choice


def result_variable(label: str, title: str, query: str) -> dashboard.QueryVariable:
    """A variable that lists a label's values in a query's result, in descending order."""
    choice = variable(label, title, query, when_none="(none)")
    return choice.sort(models.VariableSort.ALPHABETICAL_DESC)


def node_variables() -> list[dashboard.QueryVariable]:
    # At each refresh, Grafana would replace a host that has no exporter with the first that has.
    node = variable("hostname", "Node", "rigscope_host_info")
    return [node.refresh(models.VariableRefresh.ON_DASHBOARD_LOAD), exporter_variable()]


def exporter_variable() -> dashboard.QueryVariable:
    return variable("instance", "Exporter", 'rigscope_host_info{hostname="$hostname"}')


def case_variables(kinds: str, subject_title: str) -> list[dashboard.QueryVariable]:
    titles = {"hostname": "Machine", "subject": subject_title, "case": "Case"}
    cases = f'rigscope_case_last_ok{{kind=~"{kinds}"}}'
    return [
        variable(label, title, cases, many=True, when_none="(none)")
        for label, title in titles.items()
    ]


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
