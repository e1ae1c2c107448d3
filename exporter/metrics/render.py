"""Turns samples into Prometheus's text format, redoing only the families that changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric as Family

from exporter.probes.readings import Labels, Metric, Sample

PREFIX = "rigscope_"
# Prometheus 3 refuses a scrape whose type it does not know.
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Group = tuple[Labels, Iterable[Sample]]  # samples that share some labels
_Rows = list[tuple[Labels, Sample]]


class Renderer:
    def __init__(self, describe: Callable[[str], Metric]) -> None:
        self._describe = describe
        self._rendered: dict[str, tuple[_Rows, bytes]] = {}

    def render(self, groups: Iterable[Group]) -> bytes:
        families: dict[str, _Rows] = defaultdict(list)
        for labels, samples in groups:
            for sample in samples:
                families[sample.metric].append((labels, sample))
        self._rendered = {name: self._family(name, families[name]) for name in sorted(families)}
        return b"".join(text for _, text in self._rendered.values())

    def _family(self, name: str, rows: _Rows) -> tuple[_Rows, bytes]:
        earlier = self._rendered.get(name)
        if earlier and earlier[0] == rows:
            return earlier
        help_text, full_name = self._describe(name).help, PREFIX + name
        if is_counter(name):
            family = Family(full_name.removesuffix("_total"), help_text, "counter")
        else:
            family = Family(full_name, help_text, "gauge")
        for labels, sample in rows:
            family.add_sample(full_name, labels | sample.labels, sample.value)
        return rows, generate_latest(_OneFamily(family))


def is_counter(name: str) -> bool:
    # A user's own result may be called anything, and is still a gauge.
    return name.endswith("_total") and not name.startswith("bench_")


class _OneFamily:
    def __init__(self, family: Family) -> None:
        self._family = family

    def collect(self) -> Iterable[Family]:
        return (self._family,)
