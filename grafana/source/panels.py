"""Panel builders. They fill in what the SDK leaves out: query ids, legends and reducers."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table
from grafana_foundation_sdk.builders import timeseries as series
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")

# One colour means one thing everywhere.
GOOD, BAD, WARNING, FIGURE, QUIET = "green", "red", "orange", "blue", "text"

Panel = stat.Panel | series.Panel | bargauge.Panel | table.Panel
_P = TypeVar("_P", stat.Panel, series.Panel, bargauge.Panel, table.Panel)
Meanings = Mapping[str, tuple[str, str]]  # a value: its text and colour


class About(NamedTuple):
    """What every panel must say about itself."""

    title: str
    how_to_read: str
    unit: str = "none"
    when_empty: str = "Nothing reported"


class Column(NamedTuple):
    """A table's column: a query's value, or else one of its labels."""

    title: str
    query: str = ""
    label: str = ""
    unit: str = ""
    width: int = 0
    meanings: Meanings | None = None


def figure(about: About, query: str, *, width: int = 4, zero_is_good: bool = False) -> stat.Panel:
    steps = [(None, QUIET), *([(0, GOOD), (1, BAD)] if zero_is_good else [])]
    return (
        _panel(stat.Panel(), about, width, 4)
        .with_target(_query(0, query).instant())
        .reduce_options(_last_value())
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .text(common.VizTextDisplayOptions().value_size(28))
        .thresholds(_thresholds(steps))
    )


def graph(about: About, queries: Mapping[str, str], *, width: int = 8) -> series.Panel:
    """`queries` maps each legend to its query."""
    legend = common.VizLegendOptions().show_legend(show_legend=True)
    panel = (
        _panel(series.Panel(), about, width, 7)
        .legend(legend.display_mode(kinds.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .show_points(kinds.VisibilityMode.NEVER)
        .min(0)
    )
    for place, (name, query) in enumerate(queries.items()):
        panel.with_target(_query(place, query).legend_format(name).range())
    return panel.max(1) if about.unit == "percentunit" else panel


def bars(about: About, legend: str, query: str, *, width: int = 8) -> bargauge.Panel:
    colour = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(FIGURE)
    return (
        _panel(bargauge.Panel(), about, width, 8)
        .with_target(_query(0, query).legend_format(legend).instant())
        .reduce_options(_last_value())
        .orientation(kinds.VizOrientation.HORIZONTAL)
        .display_mode(kinds.BarGaugeDisplayMode.BASIC)
        .value_mode(kinds.BarGaugeValueMode.TEXT)
        .name_placement(kinds.BarGaugeNamePlacement.TOP)
        .sizing(kinds.BarGaugeSizing.MANUAL)
        .max_viz_height(48)  # or a lone bar would fill the panel
        .text(common.VizTextDisplayOptions().title_size(13).value_size(16))
        .display_name("${__field.displayName}")  # or a lone bar would go unnamed
        .color_scheme(colour)
        .min(0)
    )


def listing(
    about: About, columns: Sequence[Column], *, size: tuple[int, int], largest_first: str = ""
) -> table.Panel:
    """Joins the columns' queries on their labels. A column with no title only supplies rows."""
    panel = _panel(table.Panel(), about, *size)
    queries = [column.query for column in columns if column.query]
    for place, query in enumerate(queries):
        panel.with_target(_query(place, query).instant().format(PromQueryFormat.TABLE))

    def field(column: Column) -> str:
        suffix = f" #{ascii_uppercase[queries.index(column.query)]}" if column.query else ""
        return column.label or ("Value" + suffix if len(queries) > 1 else "Value")

    shown = {field(column): column.title for column in columns if column.title}
    steps: dict[str, dict[str, Any]] = {
        "merge": {},
        "filterFieldsByName": {"include": {"names": list(shown)}},
        "organize": {"indexByName": {f: i for i, f in enumerate(shown)}, "renameByName": shown},
    }
    if largest_first:
        steps["sortBy"] = {"sort": [{"field": largest_first, "desc": True}]}
    panel.transformations([models.DataTransformerConfig(k, options=v) for k, v in steps.items()])
    for column in columns:
        if column.title:
            panel.override_by_name(column.title, _column_style(column))
    return panel


def _column_style(column: Column) -> list[models.DynamicConfigValue]:
    style: dict[str, Any] = {"unit": column.unit, "custom.width": column.width, "noValue": "-"}
    if column.meanings:
        options = {k: {"text": text, "color": c} for k, (text, c) in column.meanings.items()}
        style["mappings"] = [{"type": "value", "options": options}]
        style["custom.cellOptions"] = {"type": "color-text"}
    return [models.DynamicConfigValue(name, value) for name, value in style.items() if value]


def _panel(panel: _P, about: About, width: int, height: int) -> _P:
    panel.title(about.title).description(about.how_to_read).no_value(about.when_empty)
    if not isinstance(panel, table.Panel):
        panel.unit(about.unit)
    return panel.datasource(DATASOURCE).span(width).height(height)


def _query(place: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[place]).datasource(DATASOURCE).expr(query)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _thresholds(steps: Sequence[tuple[float | None, str]]) -> dashboard.ThresholdsConfig:
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return config.steps([models.Threshold(value, colour) for value, colour in steps])
