"""Panels with rows."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, table

from grafana.source.panels.base import (
    ABSENT,
    BAD,
    FIGURE,
    QUIET,
    WARNING,
    About,
    Meanings,
    Step,
    described,
    fixed_colour,
    or_absent,
    properties,
    sort_steps,
    table_target,
    thresholds,
    transform,
    value_mapping,
)
from grafana.source.queries import labelled, with_default

MOST_ROWS = 50


class Share(NamedTuple):
    """The titles of two columns. Grafana divides them, which saves Prometheus the work."""

    part: str
    whole: str


class Column(NamedTuple):
    """A table's column: a query's value, one of its labels, or a share of other columns."""

    title: str
    query: str = ""
    label: str = ""
    unit: str = ""
    width: int = 0
    meanings: Meanings | None = None
    link: str = ""
    limits: tuple[float, float] | None = None  # the values at which it turns orange, and red
    hidden: bool = False  # only for a link, or to sort by
    patterns: Mapping[str, str] | None = None  # texts, by a regular expression for the value
    decimals: int | None = None
    has_bar: bool = False
    share: Share | None = None


def listing(
    about: About,
    columns: Sequence[Column],
    *,
    size: tuple[int, int],
    sort: str | Sequence[str] = (),
    on: str | None = None,
) -> table.Panel:
    """A table whose rows are the series of the first query. If that has no title, it is hidden.

    The other queries have the same labels as the first, or else are joined `on` some of them.
    `sort` has titles, with `-` for largest first. An empty table has one row that says why.
    """
    columns = [c if c.title else c._replace(title="Row", hidden=True) for c in columns]
    first, *others = sourced = [column for column in columns if column.query]
    labels = [column.label for column in columns if column.label]
    words = dict.fromkeys(labels, " ") | {_message_column(columns).label: about.when_empty}
    rows = or_absent(first.query, **words)
    join = "and" if on is None else f"* on ({on}) group_right ()"
    # A missing value or label is filled in, so that Grafana still shows its column.
    queries = [rows, *(f"({c.query}) {join} ({first.query}) ^ 0 or NaN * ({rows})" for c in others)]
    panel = described(table.Panel(), about, *size)
    for place, query in enumerate(queries):
        panel.with_target(table_target(place, with_default(query, "-", *labels)))

    def field(column: Column) -> str:
        suffix = f" #{ascii_uppercase[sourced.index(column)]}" if column.query and others else ""
        return column.label or f"Value{suffix}"

    order = [sort] if isinstance(sort, str) else sort
    by_labels = set(order) <= {column.title for column in columns if column.label}
    titles = {field(column): column.title for column in columns if not column.share}
    transform(
        panel,
        [
            ("merge", {}),
            ("filterFieldsByName", {"include": {"names": list(titles)}}),
            ("organize", {"renameByName": titles}),
            *(_divide(column.title, column.share) for column in columns if column.share),
            ("organize", {"indexByName": {column.title: i for i, column in enumerate(columns)}}),
            *([] if by_labels else sort_steps(order)),
        ],
    )
    if by_labels:  # unlike a transformation, the table itself puts "GPU 2" before "GPU 10"
        panel.sort_by([common.TableSortByFieldState().display_name(title) for title in order])
    for column in columns:
        panel.override_by_name(column.title, properties(_style(column)))
    return panel


def grid(
    about: About, query: str, row: Column, meanings: Meanings, *, size: tuple[int, int]
) -> table.Panel:
    """A row for each node, worst first, with a cell for each `gpu`, coloured by what it means.

    Each row needs a series with gpu="-1" for the node itself, and one with gpu="-2" to sort by.
    """
    message = labelled(f"vector({ABSENT})", **{row.label: about.when_empty})
    blank = (labelled(message, gpu=column) for column in ("-1", "-2"))
    matrix = {"rowField": row.label, "columnField": "gpu", "valueField": "Value"}
    titles = {f"{row.label}\\gpu": row.title, "-1": "Health", "-2": "Worst"}
    panel = described(table.Panel(), about, *size).no_value(" ")
    panel.with_target(table_target(0, f"({query}) or on () ({' or '.join(blank)})"))
    transform(
        panel,
        [
            (
                "convertFieldType",
                {"conversions": [{"targetField": "gpu", "destinationType": "number"}]},
            ),
            *sort_steps(["gpu"]),
            ("groupingToMatrix", matrix | {"emptyValue": "null"}),
            ("organize", {"renameByName": titles}),
            ("renameByRegex", {"regex": r"^(\d+)$", "renamePattern": "GPU $1"}),
            *sort_steps(["-Worst", row.title]),
        ],
    )
    cell = {
        "mappings": [value_mapping({**meanings, str(ABSENT): ("-", "transparent")})],
        "color": fixed_colour("transparent"),
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
        "custom.minWidth": 66,
    }
    panel.override_by_regexp(r"/^(Health|GPU \d+)$/", properties(cell))
    panel.override_by_name(row.title, properties(_style(row)))
    return panel.override_by_name("Worst", properties(_style(Column("Worst", hidden=True))))


def _message_column(columns: Sequence[Column]) -> Column:
    """The column that has the most room for the message of an empty table."""
    named = [column for column in columns if column.label and not column.hidden]
    return max(named, key=lambda column: (not column.link, column.width or 1000))


def _divide(title: str, share: Share) -> Step:
    left, right = ({"matcher": {"id": "byName", "options": name}} for name in share)
    binary = {"left": left, "operator": "/", "right": right}
    return "calculateField", {"mode": "binary", "binary": binary, "alias": title}


def _style(column: Column) -> dict[str, Any]:
    if column.hidden:  # Grafana 12.2 renamed the option, so both names are set
        return {"custom.hidden": True, "custom.hideFrom.viz": True}
    # As a string, a version such as 580.10 is not read as a number.
    style: dict[str, Any] = {"unit": column.unit or ("string" if column.label else "none")}
    style["noValue"] = "-"
    if mappings := _mappings(column):
        style["mappings"] = mappings
    if column.width:
        style["custom.width"] = column.width
    else:
        style["custom.minWidth"] = 90
    # A row's height follows its labels, and not the words that they are mapped to.
    if column.label and not (column.meanings or column.patterns):
        style["custom.wrapText"] = True
    if column.decimals is not None:
        style["decimals"] = column.decimals
    if column.meanings or column.limits:
        steps = zip(column.limits or (), (WARNING, BAD), strict=False)
        style["thresholds"] = thresholds((None, QUIET), *steps).build()
        style["custom.cellOptions"] = {"type": "color-text"}
    if column.meanings:
        style["custom.align"] = "left"
    if column.has_bar:
        style["custom.cellOptions"] = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
        style |= {"color": fixed_colour(FIGURE), "min": 0}
        style |= {"max": 1} if column.unit == "percentunit" else {"fieldMinMax": True}
    if column.link:
        style["links"] = [{"title": f"Open this {column.title.lower()}", "url": column.link}]
    return style


def _mappings(column: Column) -> list[Any]:
    meanings, mappings = dict(column.meanings or {}), []
    if not column.label:
        colour = "transparent" if column.has_bar else QUIET
        meanings[str(ABSENT)] = ("-", colour)
        dash = {"match": "nan", "result": {"text": "-", "color": colour}}
        mappings.append({"type": "special", "options": dash})
    for pattern, text in (column.patterns or {}).items():
        options = {"pattern": f"^({pattern})$", "result": {"text": text}}
        mappings.append({"type": "regex", "options": options})
    return [value_mapping(meanings), *mappings] if meanings else mappings
