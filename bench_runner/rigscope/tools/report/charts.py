"""Small charts as inline SVG."""

import io
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rigscope_exporter.records.catalogue import Unit
from rigscope_exporter.records.units import format_quantity, scale_of

# The Okabe-Ito palette, whose colours colour-blind readers can also tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a900")
_OBJECTIVE, _FRONT, _OTHERS = "#cf222e", "#cdeccf", "#aab1b8"
_FARTHEST_OBJECTIVE = 3  # times the axis; to show one that is further would flatten the series

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.grid": True,
    "grid.color": "#ececec",
    "axes.axisbelow": True,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_numbers = itertools.count()
_page_colours: ContextVar[dict[str, str]] = ContextVar("page_colours")


class Axis(NamedTuple):
    title: str
    unit: Unit | None = "number"  # None is a date


class Series(NamedTuple):
    name: str
    x: Sequence[Any]
    y: Sequence[float]
    labels: Sequence[str] = ()  # of its points
    note: str = ""  # follows its name in the legend


class Marks(NamedTuple):
    """What is drawn beside the series."""

    dots: bool = False  # on their points
    objective_x: float | None = None
    objective_y: float | None = None
    front: Sequence[tuple[float, float]] = ()
    missed: Sequence[tuple[float, float]] = ()  # points that missed the objective
    others: Sequence[tuple[float, float]] = ()  # points for which no colour is left


_NO_MARKS = Marks()


class Chart(NamedTuple):
    title: str
    caption: str
    svg: str
    legend: list[tuple[str, str]]  # names and colours; the page lays them out, and can wrap them


@contextmanager
def sharing_colours() -> Iterator[None]:
    """Within it, a series keeps its colour from chart to chart."""
    token = _page_colours.set({})
    try:
        yield
    finally:
        _page_colours.reset(token)


def _colours(series: Sequence[Series]) -> list[str]:
    """A series gives up its usual colour only if another series of the chart has it too."""
    usual, names = _page_colours.get({}), [own.name for own in series[: len(COLOURS)]]
    owners = {usual[name]: place for place, name in enumerate(names) if name in usual}
    kept = {place: colour for colour, place in owners.items()}
    free = (colour for colour in COLOURS if colour not in owners)
    colours = [kept.get(place) or next(free) for place in range(len(names))]
    for name, colour in zip(names, colours, strict=True):
        usual.setdefault(name, colour)
    return colours


def lines(
    about: tuple[str, str],
    x: Axis,
    y: Axis,
    series: Sequence[Series],
    marks: Marks = _NO_MARKS,
) -> Chart:
    shown, colours, out = series[: len(COLOURS)], _colours(series), io.StringIO()
    with _drawing(out, (5.4, 3.0)) as axes:
        for own, colour in zip(shown, colours, strict=False):
            axes.plot(
                own.x,
                own.y,
                color=colour,
                marker="o" if marks.dots else "",
                markersize=5,
                linewidth=1.6,
            )
            for label, *point in zip(own.labels, own.x, own.y, strict=False):
                axes.annotate(
                    label,
                    (point[0], point[1]),
                    (4, 5),
                    textcoords="offset points",
                    color=colour,
                    fontsize=8,
                )
        values = [value for own in shown for value in own.y]
        axes.set_ylim(min(0, *values), 1.12 * max(0, *values) or 1)
        notes, keys = _draw_marks(axes, marks, x, y)
        _label(axes.xaxis, x)
        _label(axes.yaxis, y)
    title, caption = about[0], " ".join([about[1], *notes])
    if hidden := len(series) - len(shown):
        caption += f" {hidden} more series are not drawn."
    legend = [(s.name + s.note, colour) for s, colour in zip(shown, colours, strict=True) if s.name]
    return Chart(title, caption, _inline(out), legend + keys)


def _draw_marks(
    axes: Axes, marks: Marks, x: Axis, y: Axis
) -> tuple[list[str], list[tuple[str, str]]]:
    """Returns sentences for the caption, and entries for the legend."""
    notes, keys = [], []
    if marks.others:
        axes.plot(*zip(*marks.others, strict=True), "o", color=_OTHERS, markersize=4, zorder=1.8)
        axes.set_ylim(top=max(axes.get_ylim()[1], *(1.12 * point[1] for point in marks.others)))
        keys.append(("Other set-ups", _OTHERS))
    if marks.front:
        style: dict[str, Any] = {"linewidth": 7, "markersize": 13, "zorder": 1.7}
        axes.plot(*zip(*marks.front, strict=True), "o-", color=_FRONT, **style)
        axes.set_xlim(0, 1.04 * axes.get_xlim()[1])
        keys.append(("Pareto front", _FRONT))
    if marks.missed:
        axes.plot(*zip(*marks.missed, strict=True), "o", color="white", markersize=2.6)
        notes.append("A hollow point missed the objective.")
    for limit, unit, ends, set_ends, draw in (
        (marks.objective_x, x.unit, axes.get_xlim(), axes.set_xlim, axes.axvline),
        (marks.objective_y, y.unit, axes.get_ylim(), axes.set_ylim, axes.axhline),
    ):
        if limit is None:
            continue
        text = format_quantity(limit, unit or "number")
        if limit > _FARTHEST_OBJECTIVE * ends[1]:
            notes.append(f"The objective, {text}, is far beyond this chart.")
        else:
            draw(limit, color=_OBJECTIVE, linestyle="--", linewidth=1.1)
            set_ends(ends[0], max(ends[1], 1.1 * limit))
            keys.append((f"Objective: {text}", _OBJECTIVE))
    return notes, keys


def stacked_bars(
    about: tuple[str, str], x: Axis, parts: Sequence[str], bars: Mapping[str, Sequence[float]]
) -> Chart:
    out = io.StringIO()
    with _drawing(out, (9.5, 0.8 + 0.42 * len(bars))) as axes:
        for place, values in enumerate(bars.values()):
            starts = [0, *itertools.accumulate(values[:-1])]
            axes.barh(place, values, 0.62, starts, color=COLOURS[: len(parts)])
            total = format_quantity(sum(values), x.unit or "number")
            axes.annotate(
                total, (sum(values), place), (4, 0), textcoords="offset points", va="center"
            )
        axes.set_yticks(range(len(bars)), [name[:60] for name in bars])
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.grid(visible=False, axis="y")
        _label(axes.xaxis, x)
    return Chart(*about, _inline(out), list(zip(parts, COLOURS, strict=False)))


def roofline(
    about: tuple[str, str], bytes_per_second: float, flops: float, series: Sequence[Series]
) -> Chart:
    """Each point has its FLOPs per byte as x, and its FLOPs per second as y."""
    out, ridge, colours = io.StringIO(), flops / bytes_per_second, _colours(series)
    intensities = [ridge, *(x for own in series for x in own.x)]
    left, right = min(intensities) / 3, max(intensities) * 4
    with _drawing(out, (5.4, 3.0)) as axes:
        axes.loglog([left, ridge, right], [left * bytes_per_second, flops, flops], color="#1c2128")
        labelled = set()
        for own, colour in zip(series, colours, strict=False):
            axes.plot(own.x, own.y, "o", color=colour, markersize=6)
            for label, x, y in zip(own.labels, own.x, own.y, strict=True):
                if label not in labelled:  # neighbouring labels would overlap
                    labelled.add(label)
                    axes.annotate(label, (x, y), (6, -10), textcoords="offset points", fontsize=8)
        speeds = [left * bytes_per_second, *(y for own in series for y in own.y)]
        axes.set(xlim=(left, right), ylim=(min(min(speeds) / 2, flops / 30), 3 * flops))
        axes.set_xlabel("Floating-point operations for each byte read")
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.yaxis.set_major_formatter(lambda value, _: _round_flops(value))
        axes.minorticks_off()
    legend = [(own.name, colour) for own, colour in zip(series, colours, strict=False)]
    return Chart(*about, _inline(out), legend)


def _round_flops(value: float) -> str:
    name, size = scale_of(value, "flop/s")
    return f"{value / size:g} {name}"


@contextmanager
def _drawing(out: io.StringIO, inches: tuple[float, float]) -> Iterator[Axes]:
    # Each chart needs its own SVG ids, because the charts share a page.
    with mpl.rc_context(_STYLE | {"svg.hashsalt": str(next(_numbers))}), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about glyphs, which the browser draws
        figure = Figure(figsize=inches, layout="constrained")
        yield figure.subplots()
        figure.savefig(out, format="svg", metadata=_NO_METADATA)


def _label(axis: Any, about: Axis) -> None:
    axis.set_label_text(about.title)
    if (unit := about.unit) is None:
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        # Round in the unit that the ticks are shown in: minutes, say, or GiB.
        low, high = axis.get_view_interval()
        name, size = scale_of(high, unit)
        rounded = ticker.MaxNLocator(5, integer=unit == "number", steps=[1, 2, 5, 10])
        axis.set_major_locator(
            ticker.FixedLocator(
                [size * tick for tick in rounded.tick_values(low / size, high / size)]
            )
        )
        suffix = name if unit == "ratio" else f" {name}"
        axis.set_major_formatter(lambda value, _: f"{value / size:g}{suffix}")


def _inline(out: io.StringIO) -> str:
    text = out.getvalue()
    return text[text.index("<svg") :]
