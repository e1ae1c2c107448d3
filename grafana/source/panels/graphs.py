"""Panels with lines and lanes."""

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, statetimeline, timeseries, trend
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

from grafana.source.panels.base import (
    FIGURE,
    UNKNOWN,
    About,
    Meanings,
    described,
    fixed_colour,
    properties,
    sort_steps,
    style_if_present,
    table_target,
    target,
    transform,
    value_mapping,
)
from grafana.source.panels.tables import Column
from grafana.source.queries import labelled

DEVICE = "{{device_name}}"  # a legend for lines that are named "GPU 0", ..., "CPU" or "RAM"

# These colours only tell lines apart, and have no meaning.
_LINE_COLOURS = (FIGURE, "#5EEAD4", "#9CA3AF", "#F9A8D4")
_GPU_COLOURS = (
    *("#4C8DFF", "#F2CC0C", "#2DD4BF", "#FF5FA2"),
    *("#A970FF", "#A3E635", "#C08552", "#9BDCFD"),
)
_MOST_GPUS = 64

_L = TypeVar("_L", timeseries.Panel, trend.Panel)


def graph(about: About, queries: Mapping[str, str], *, width: int = 8) -> timeseries.Panel:
    """`queries` maps each legend to its query."""
    panel = _lines(described(timeseries.Panel(), about, width, 7))
    panel.show_points(kinds.VisibilityMode.NEVER)
    for place, (name, query) in enumerate(queries.items()):
        panel.with_target(target(place, query).legend_format(name).range())
        if name in {DEVICE, "GPU {{gpu}}"}:
            _colour_devices(panel)
        elif "{{" not in name:
            colour = fixed_colour(_LINE_COLOURS[place % len(_LINE_COLOURS)])
            panel.override_by_name(name, properties({"color": colour}))
    return panel.max(1) if about.unit == "percentunit" else panel


def _colour_devices(panel: timeseries.Panel) -> None:
    """By name, so that a GPU keeps its colour on every panel, also when another GPU is missing."""
    for first, colour in enumerate(_GPU_COLOURS):
        numbers = "|".join(map(str, range(first, _MOST_GPUS, len(_GPU_COLOURS))))
        style_if_present(panel, f"GPU ({numbers})", {"color": fixed_colour(colour)})
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 6]}}
    style_if_present(panel, r"GPU ([89]|\d\d)", dashed)
    style_if_present(panel, "CPU|RAM", {"color": fixed_colour("#9CA3AF")})


def curves(about: About, x: Column, y_query: str, *, is_log: bool = False) -> trend.Panel:
    """One result against another, with a line for each value of the label `line`."""
    # Without a row, Grafana would report a missing field. This one draws only its legend.
    blank = labelled("vector(1)", line=about.when_empty)
    panel = _lines(described(trend.Panel(), about, 8, 9))
    panel.with_target(table_target(0, f"({x.query}) and ({y_query}) or on () {blank}"))
    panel.with_target(table_target(1, f"({y_query}) and ({x.query}) or on () NaN * {blank}"))
    x_field = "Value #A\\line"
    matrix = {"rowField": "Value #A", "columnField": "line", "valueField": "Value #B"}
    number = {"targetField": x_field, "destinationType": "number"}
    transform(
        panel,
        [
            ("merge", {}),
            ("groupingToMatrix", matrix | {"emptyValue": "null"}),
            ("convertFieldType", {"conversions": [number]}),
            *sort_steps([x_field]),
            ("organize", {"renameByName": {x_field: x.title}}),
        ],
    )
    scale = {"type": "log", "log": 2} if is_log else {"type": "linear"}
    axis = {"unit": x.unit or "none", "custom.axisLabel": x.title, "min": 1 if is_log else 0}
    panel.override_by_name(x.title, properties(axis | {"custom.scaleDistribution": scale}))
    return (
        panel.x_field(x.title)
        .span_nulls(span_nulls=True)
        .show_points(kinds.VisibilityMode.ALWAYS)
        .point_size(8)
    )


def timeline(about: About, query: str, meanings: Meanings, *, width: int) -> statetimeline.Panel:
    """A lane for each value of the label `device_name`, coloured by what its values mean."""
    colour = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(UNKNOWN)
    return (
        described(statetimeline.Panel(), about, width, 7)
        .with_target(target(0, query).legend_format(DEVICE).range())
        .mappings([value_mapping(meanings)])
        .color_scheme(colour)
        .merge_values(merge_values=True)
        .show_value(kinds.VisibilityMode.AUTO)
        .row_height(0.85)
        .fill_opacity(80)
        .legend(common.VizLegendOptions().show_legend(show_legend=False))
    )


def _lines(panel: _L) -> _L:
    legend = common.VizLegendOptions().show_legend(show_legend=True)
    return (
        panel.legend(legend.display_mode(kinds.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .line_width(2)
        .min(0)
    )
