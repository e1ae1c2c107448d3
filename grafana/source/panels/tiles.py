"""Panels with large numbers."""

from collections.abc import Mapping
from typing import Any

from grafana_foundation_sdk.builders import common, stat
from grafana_foundation_sdk.models import common as kinds

from grafana.source.panels.base import (
    ABSENT,
    BAD,
    GOOD,
    QUIET,
    UNKNOWN,
    About,
    Meanings,
    described,
    or_absent,
    style_if_present,
    target,
    thresholds,
    value_mapping,
)

_GREY = "#9CA3AF"


def figure(about: About, query: str, *, width: int = 4, zero_is_good: bool = False) -> stat.Panel:
    """A tile with one number. With `zero_is_good`, the tile is green at 0 and red above."""
    if zero_is_good:
        steps = thresholds((None, UNKNOWN), (0, GOOD), (1, BAD))
        return verdict(about, query, {}, width=width).thresholds(steps)
    return _tile(about, width).with_target(target(0, or_absent(query)).instant())


def verdict(about: About, query: str, meanings: Meanings, *, width: int = 4) -> stat.Panel:
    """A tile that shows a value's meaning, on its colour."""
    return (
        figure(about, query, width=width)
        .color_mode(kinds.BigValueColorMode.BACKGROUND_SOLID)
        .mappings([value_mapping({**meanings, str(ABSENT): (about.when_empty, UNKNOWN)})])
    )


def figures(
    about: About,
    query: str,
    *,
    width: int = 4,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
) -> stat.Panel:
    """A number for each series, under its label `name`. `styles` is keyed by a pattern of names."""
    panel = (
        _tile(about, width)
        .with_target(target(0, or_absent(query, name=" ")).legend_format("{{name}}").instant())
        .text_mode(kinds.BigValueTextMode.VALUE_AND_NAME)
        .orientation(kinds.VizOrientation.VERTICAL)
        .justify_mode(kinds.BigValueJustifyMode.CENTER)
        .wide_layout(wide_layout=False)
    )
    for names, style in (styles or {}).items():
        style_if_present(panel, names, style)
    return panel


def _tile(about: About, width: int) -> stat.Panel:
    return (
        described(stat.Panel(), about, width, 3)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .color_mode(kinds.BigValueColorMode.VALUE)
        .text(common.VizTextDisplayOptions().value_size(26).title_size(13))
        .thresholds(thresholds((None, QUIET)))
        .mappings([value_mapping({str(ABSENT): (about.when_empty, _GREY)})])
    )
