"""Turns samples into Prometheus's text format, redoing only what changed."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric as MetricFamily

from rigscope_exporter.probes.readings import Labels, Metric, Sample

PREFIX = "rigscope_"
# Prometheus 3 refuses a scrape whose type it does not know.
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Group = tuple[Labels, Sequence[Sample]]  # samples that share some labels
_Rows = list[tuple[Labels, Sample]]


_METRIC, _LABELS, _VALUE = map(attrgetter, ("metric", "labels", "value"))


class _Family:
    """The lines of one metric, for as long as it has the same series."""

    def __init__(self, series: list[tuple[Labels, Labels]], template: bytes) -> None:
        self.series = series
        self._template = template  # the text, with %r for each value
        self._values: list[float] = []
        self.text = b""
        self.has_moved = False

    def fill(self, values: list[float]) -> None:
        if values != self._values:
            self.has_moved = bool(self._values)
            self._values, self.text = values, self._template % tuple(values)


class Exposition(NamedTuple):
    """In parts, so that work on the first two can be kept from one scrape to the next."""

    steady: bytes
    unmoved: bytes  # read every interval, but the same so far
    moving: bytes


class Renderer:
    def __init__(self, describe: Callable[[str], Metric]) -> None:
        self._describe = describe
        self._families: dict[str, _Family] = {}
        self._layout: object = None
        self._steady_text = b""
        # With the places of its moving samples, and the values of its steady ones.
        self._moving: list[tuple[_Family, list[int], list[float]]] = []

    def render(self, steady: list[Group], moving: list[Group]) -> Exposition:
        """`steady` is not rendered again while it holds the same lists as last time."""
        samples = list(chain.from_iterable(group for _, group in moving))
        sizes = [(labels, len(group)) for labels, group in moving]
        layout = (steady, sizes, list(map(_METRIC, samples)), list(map(_LABELS, samples)))
        if layout != self._layout:
            self._lay_out(_by_metric(steady), _by_metric(moving), samples)
        self._layout = layout
        value_at = list(map(_VALUE, samples)).__getitem__
        unmoved: list[bytes] = []
        moved: list[bytes] = []
        for family, places, steady_values in self._moving:
            family.fill([*map(value_at, places), *steady_values])
            (moved if family.has_moved else unmoved).append(family.text)
        return Exposition(self._steady_text, b"".join(unmoved), b"".join(moved))

    def _lay_out(
        self, steady: dict[str, _Rows], moving: dict[str, _Rows], samples: list[Sample]
    ) -> None:
        places = defaultdict(list)
        for place, sample in enumerate(samples):
            places[sample.metric].append(place)
        # A family's lines must be together, and a metric can be slow or fast, by vendor.
        self._families = {
            name: self._family(name, moving[name] + steady[name])
            for name in sorted(steady.keys() | moving.keys())
        }
        self._moving, texts = [], []
        for name, family in self._families.items():
            values = [sample.value for _, sample in steady[name]]
            if name in places:
                self._moving.append((family, places[name], values))
            else:
                family.fill(values)
                texts.append(family.text)
        self._steady_text = b"".join(texts)

    def _family(self, name: str, rows: _Rows) -> _Family:
        series = [(labels, sample.labels) for labels, sample in rows]
        earlier = self._families.get(name)
        if earlier and earlier.series == series:
            return earlier
        return _Family(series, self._template(name, rows))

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


def is_counter(name: str) -> bool:
    # A user's own result may be called anything, and is still a gauge.
    return name.endswith("_total") and not name.startswith("bench_")


class _OneFamily:
    def __init__(self, family: MetricFamily) -> None:
        self._family = family

    def collect(self) -> Iterable[MetricFamily]:
        return (self._family,)
