"""The series made from the health checks' verdicts."""

from collections.abc import Iterator

from rigscope_exporter.health.verdict import STATUS_NUMBERS, Health
from rigscope_exporter.metrics.render import Group
from rigscope_exporter.probes.readings import Metric, Sample

_LABELS = ("check", "severity", "component")

# fmt: off
HEALTH_METRICS = (
    Metric("health_status", "The node's worst problem: 0 ok, 1 warning, 2 critical."),
    Metric("health_problem",
           "1 for each problem that a health check found. It also has the device's labels.",
           _LABELS),
    Metric("health_notice", "Like health_problem, for what is worth knowing but is no fault.",
           _LABELS),
)
# fmt: on


def health_series(health: Health) -> Iterator[Group]:
    yield {}, [Sample("health_status", STATUS_NUMBERS[health.status])]
    for metric, found in (("health_problem", health.problems), ("health_notice", health.notices)):
        for problem in found:
            names = {name: getattr(problem, name) for name in _LABELS}
            yield problem.labels | names, [Sample(metric, 1)]
