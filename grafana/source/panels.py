"""Panel builders. They fill in what the SDK leaves out: query ids, legends and reducers."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    table,
    trend,
)
from grafana_foundation_sdk.builders import timeseries as series
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.source.queries import labelled

DATASOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")

# One colour means one thing everywhere.
GOOD, BAD, WARNING, FIGURE, RUN, QUIET = "green", "red", "orange", "blue", "purple", "text"
# These colours only tell lines apart, and have no meaning.
_LINE_COLOURS = (FIGURE, "#5EEAD4", "#9CA3AF", "#F9A8D4")
_UNKNOWN = "#4B5563"
MOST_ROWS = 50

Panel = stat.Panel | series.Panel | bargauge.Panel | table.Panel | trend.Panel
_P = TypeVar("_P", stat.Panel, series.Panel, bargauge.Panel, table.Panel, trend.Panel)
_L = TypeVar("_L", series.Panel, trend.Panel)
Meanings = Mapping[str, tuple[str, str]]  # a value: its text and colour


class About(NamedTuple):
    """What every panel must say about itself."""

    title: str
    how_to_read: str
    unit: str = "none"
    when_empty: str = "No data"


class Column(NamedTuple):
    """A table's column: a query's value, or else one of its labels."""

    title: str
    query: str = ""
    label: str = ""
    unit: str = ""
    width: int = 0
    meanings: Meanings | None = None
    link: str = ""
    limits: tuple[float, float] | None = None  # the values at which it turns orange, and red
    hidden: bool = False  # only for a link


def figure(about: About, query: str, *, width: int = 4, zero_is_good: bool = False) -> stat.Panel:
    """A tile with one number. With `zero_is_good`, the tile is green at 0 and red above."""
    steps: list[tuple[float | None, str]] = (
        [(None, _UNKNOWN), (0, GOOD), (1, BAD)] if zero_is_good else [(None, QUIET)]
    )
    mode = (
        kinds.BigValueColorMode.BACKGROUND_SOLID if zero_is_good else kinds.BigValueColorMode.VALUE
    )
    return (
        _panel(stat.Panel(), about, width, 3)
        .with_target(_query(0, query).instant())
        .reduce_options(_last_value())
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .color_mode(mode)
        .text(common.VizTextDisplayOptions().value_size(26))
        .thresholds(_thresholds(steps))
    )


def graph(
    about: About, queries: Mapping[str, str], *, width: int = 8, colour: str = FIGURE
) -> series.Panel:
    """`queries` maps each legend to its query. One query's lines are shades of one colour."""
    panel = _lines(_panel(series.Panel(), about, width, 7), colour).show_points(
        kinds.VisibilityMode.NEVER
    )
    for place, (name, query) in enumerate(queries.items()):
        panel.with_target(_query(place, query).legend_format(name).range())
        if len(queries) > 1 and "{{" not in name:
            own = {"mode": "fixed", "fixedColor": _LINE_COLOURS[place % len(_LINE_COLOURS)]}
            panel.override_by_name(name, [models.DynamicConfigValue("color", own)])
    return panel.max(1) if about.unit == "percentunit" else panel


def curves(about: About, x: Column, y_query: str, name_label: str) -> trend.Panel:
    """One result against another, with a line for each value of a label."""
    panel = _lines(_panel(trend.Panel(), about, 12, 9), FIGURE)
    for place, query in enumerate((x.query, y_query)):
        panel.with_target(_query(place, query).instant().format(PromQueryFormat.TABLE))
    x_field = f"Value #A\\{name_label}"
    matrix = {"rowField": "Value #A", "columnField": name_label, "valueField": "Value #B"}
    _transform(
        panel,
        merge={},
        groupingToMatrix=matrix | {"emptyValue": "null"},
        convertFieldType={"conversions": [{"targetField": x_field, "destinationType": "number"}]},
        sortBy={"sort": [{"field": x_field}]},
        organize={"renameByName": {x_field: x.title}},
    )
    panel.override_by_name(x.title, [models.DynamicConfigValue("unit", x.unit)])
    return (
        panel.x_field(x.title)
        # The lines' names are not known here, and shades would not tell them apart.
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .span_nulls(span_nulls=True)
        .show_points(kinds.VisibilityMode.ALWAYS)
        .point_size(8)
        .line_width(2)
    )


def _lines(panel: _L, colour: str) -> _L:
    legend = common.VizLegendOptions().show_legend(show_legend=True)
    return (
        panel.legend(legend.display_mode(kinds.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .color_scheme(
            dashboard.FieldColor().mode(models.FieldColorModeId.SHADES).fixed_color(colour)
        )
        .min(0)
    )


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
    about: About, columns: Sequence[Column], *, size: tuple[int, int], sort: str = ""
) -> table.Panel:
    """Joins the columns' queries on their labels. `sort` is a title, with `-` for largest first.

    The first query supplies the rows. If that query has no title, its value is hidden, and an empty
    table shows one row with the `when_empty` text.
    """
    panel = _panel(table.Panel(), about, *size)
    first, *others = sourced = [column for column in columns if column.query]
    # A missing value becomes NaN, so that Grafana still shows the column.
    queries = [
        first.query,
        *(f"({c.query}) and ({first.query}) or NaN * ({first.query})" for c in others),
    ]
    if not (first.title or others):
        labels = [column.label for column in columns if column.label]
        words = dict.fromkeys(labels, " ") | {_flexible_column(columns).label: about.when_empty}
        queries[0] += f" or on () {labelled('vector(0)', **words)}"
    for place, query in enumerate(queries):
        panel.with_target(_query(place, query).instant().format(PromQueryFormat.TABLE))

    def field(column: Column) -> str:
        suffix = f" #{ascii_uppercase[sourced.index(column)]}" if column.query and others else ""
        return column.label or f"Value{suffix}"

    shown = {field(column): column.title for column in columns if column.title}
    _transform(
        panel,
        merge={},
        filterFieldsByName={"include": {"names": list(shown)}},
        organize={"indexByName": {f: i for i, f in enumerate(shown)}, "renameByName": shown},
        **(
            {"sortBy": {"sort": [{"field": sort.lstrip("-"), "desc": sort[0] == "-"}]}}
            if sort
            else {}
        ),
    )
    for column in columns:
        if column.title:
            panel.override_by_name(column.title, _column_style(column))
    return panel


def _flexible_column(columns: Sequence[Column]) -> Column:
    return next(column for column in columns if column.label and not column.width)


def _transform(panel: table.Panel | trend.Panel, **steps: dict[str, Any]) -> None:
    panel.transformations([models.DataTransformerConfig(k, options=v) for k, v in steps.items()])


def _column_style(column: Column) -> list[models.DynamicConfigValue]:
    # As a string, a version such as 580.10 is not read as a number.
    unit = column.unit or ("string" if column.label else "none")
    style: dict[str, Any] = {"unit": unit, "custom.width": column.width, "noValue": "-"}
    style["mappings"] = []
    if column.query:
        dash = {"match": "nan", "result": {"text": "-", "color": QUIET}}
        style["mappings"].append({"type": "special", "options": dash})
    if column.meanings:
        options = {k: {"text": text, "color": c} for k, (text, c) in column.meanings.items()}
        style["mappings"] += [{"type": "value", "options": options}]
    if column.limits:
        style["thresholds"] = _thresholds(
            [(None, QUIET), *zip(column.limits, (WARNING, BAD), strict=True)]
        ).build()
    if column.meanings or column.limits:
        style["custom.cellOptions"] = {"type": "color-text"}
        style.setdefault("thresholds", _thresholds([(None, QUIET)]).build())
    if column.link:
        style["links"] = [{"title": f"Open this {column.title.lower()}", "url": column.link}]
    # Grafana 12.2 renamed the option, so both names are set.
    style["custom.hidden"] = style["custom.hideFrom.viz"] = column.hidden
    return [models.DynamicConfigValue(name, value) for name, value in style.items() if value]


def _panel(panel: _P, about: About, width: int, height: int) -> _P:
    panel.title(about.title).description(about.how_to_read).no_value(about.when_empty)
    panel.unit(about.unit)
    return panel.datasource(DATASOURCE).span(width).height(height)


def _query(place: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[place]).datasource(DATASOURCE).expr(query)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _thresholds(steps: Sequence[tuple[float | None, str]]) -> dashboard.ThresholdsConfig:
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return config.steps([models.Threshold(value, colour) for value, colour in steps])
