"""What all kinds of panel share."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import (
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
    trend,
)
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.source.queries import labelled

DATASOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")

# One colour means one thing everywhere.
GOOD, BAD, WARNING, FIGURE, RUN, QUIET = "green", "red", "orange", "blue", "purple", "text"
IDLE, UNKNOWN = "#B877D9", "#4B5563"
# The value of the series that stands in for an empty result. It is shown as words, never as a
# number, and no figure can be negative.
ABSENT = -1

Panel = stat.Panel | timeseries.Panel | statetimeline.Panel | table.Panel | trend.Panel
_P = TypeVar("_P", stat.Panel, timeseries.Panel, statetimeline.Panel, table.Panel, trend.Panel)
Meanings = Mapping[str, tuple[str, str]]  # a value: its text and colour
Step = tuple[str, dict[str, Any]]  # a transformation: its id and options


class About(NamedTuple):
    """What every panel must say about itself."""

    title: str
    how_to_read: str
    unit: str = "none"
    when_empty: str = "No data"


def described(panel: _P, about: About, width: int, height: int) -> _P:
    panel.title(about.title).description(about.how_to_read).no_value(about.when_empty)
    panel.unit(about.unit)
    return panel.datasource(DATASOURCE).span(width).height(height)


def target(place: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[place]).datasource(DATASOURCE).expr(query)


def table_target(place: int, query: str) -> prometheus.Dataquery:
    return target(place, query).instant().format(PromQueryFormat.TABLE)


def or_absent(query: str, **labels: str) -> str:
    return f"({query}) or on () {labelled(f'vector({ABSENT})', **labels)}"


def transform(panel: table.Panel | trend.Panel, steps: Sequence[Step]) -> None:
    panel.transformations([models.DataTransformerConfig(k, options=v) for k, v in steps])


def sort_steps(fields: Sequence[str]) -> list[Step]:
    """`-` means largest first. A step sorts by one field, and keeps the order of equal rows."""
    return [
        ("sortBy", {"sort": [{"field": field.lstrip("-"), "desc": field[0] == "-"}]})
        for field in reversed(fields)
    ]


def thresholds(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return config.steps([models.Threshold(value, colour) for value, colour in steps])


def value_mapping(meanings: Meanings) -> Any:
    options = {value: {"text": text, "color": colour} for value, (text, colour) in meanings.items()}
    return {"type": "value", "options": options}


def fixed_colour(colour: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": colour}


def properties(style: Mapping[str, Any]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(name, value) for name, value in style.items()]


def style_if_present(
    panel: stat.Panel | timeseries.Panel, names: str, style: Mapping[str, Any]
) -> None:
    """Styles the series whose names match a regular expression, of which there may be none.

    The time field matches too, and ignores the style. So no override is ever without a field, which
    a check of the dashboard would take for a mistyped name.
    """
    panel.override_by_regexp(f"/^({names}|Time)$/", properties(style))
