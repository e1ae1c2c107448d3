"""Turns samples into Prometheus's text format, redoing only what changed."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric as MetricFamily

from rigscope_exporter.probes.readings import Labels, Metric, Sample

PREFIX = "rigscope_"
# Prometheus 3 refuses a scrape whose type it does not know.
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Group = tuple[Labels, Iterable[Sample]]  # samples that share some labels
_Rows = list[tuple[Labels, Sample]]


class _Family(NamedTuple):
    rows: _Rows
    template: bytes  # the text, with %r for each value
    text: bytes


class Exposition(NamedTuple):
    """In two parts, so that work on the first can be kept from one scrape to the next."""

    steady: bytes
    moving: bytes


class Renderer:
    def __init__(self, describe: Callable[[str], Metric]) -> None:
        self._describe = describe
        self._families: dict[str, _Family] = {}
        self._steady_groups: list[Group] = []
        self._steady_rows: dict[str, _Rows] = {}
        self._moving_names: list[str] | None = None
        self._steady_text = b""

    def render(self, steady: list[Group], moving: Iterable[Group]) -> Exposition:
        """`steady` is not rendered again while it holds the same lists as last time."""
        rows = _by_metric(moving)
        names = sorted(rows)
        if steady != self._steady_groups or names != self._moving_names:
            self._steady_groups, self._moving_names = steady, names
            self._steady_rows = _by_metric(steady)
            present = self._steady_rows.keys() | rows.keys()
            self._families = {n: family for n, family in self._families.items() if n in present}
            self._steady_text = b"".join(
                [self._text(name, self._steady_rows[name]) for name in sorted(present - set(names))]
            )
        # A family's lines must be together, and a metric can be slow or fast, by vendor.
        texts = [self._text(name, rows[name] + self._steady_rows.get(name, [])) for name in names]
        return Exposition(self._steady_text, b"".join(texts))

    def _text(self, name: str, rows: _Rows) -> bytes:
        earlier = self._families.get(name)
        if earlier and earlier.rows == rows:
            return earlier.text
        same_series = earlier and _labels(earlier.rows) == _labels(rows)
        template = earlier.template if earlier and same_series else self._template(name, rows)
        text = template % tuple([sample.value for _, sample in rows])
        self._families[name] = _Family(rows, template, text)
        return text

    def _template(self, name: str, rows: _Rows) -> bytes:
        """The library escapes names and labels. That is the slow part, and rarely changes."""
        zeros = [(labels, Sample(name, 0, sample.labels)) for labels, sample in rows]
        header = header_of(self._describe(name)).replace(b"%", b"%%")
        return header + _lines(name, zeros).replace(b"%", b"%%").replace(b" 0.0\n", b" %r\n")


def header_of(metric: Metric) -> bytes:
    return generate_latest(_OneFamily(_empty_family(metric.name, metric.help)))


def lines_of(group: Group) -> dict[str, bytes]:
    """Each metric's lines, without its header."""
    return {sys.intern(name): _lines(name, rows) for name, rows in _by_metric([group]).items()}


def _lines(name: str, rows: _Rows) -> bytes:
    family = _empty_family(name, "")
    for labels, sample in rows:
        family.add_sample(PREFIX + name, labels | sample.labels, sample.value)
    return generate_latest(_OneFamily(family)).split(b"\n", 2)[2]


def _empty_family(name: str, help_text: str) -> MetricFamily:
    if is_counter(name):
        return MetricFamily(PREFIX + name.removesuffix("_total"), help_text, "counter")
    return MetricFamily(PREFIX + name, help_text, "gauge")


def _by_metric(groups: Iterable[Group]) -> dict[str, _Rows]:
    rows: dict[str, _Rows] = defaultdict(list)
    for labels, samples in groups:
        for sample in samples:
            rows[sample.metric].append((labels, sample))
    return rows


def _labels(rows: _Rows) -> list[tuple[Labels, Labels]]:
    return [(labels, sample.labels) for labels, sample in rows]


def is_counter(name: str) -> bool:
    # A user's own result may be called anything, and is still a gauge.
    return name.endswith("_total") and not name.startswith("bench_")


class _OneFamily:
    def __init__(self, family: MetricFamily) -> None:
        self._family = family

    def collect(self) -> Iterable[MetricFamily]:
        return (self._family,)
