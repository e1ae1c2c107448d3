"""The series made from deployments."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import asdict

from rigscope_exporter.metrics.render import Group
from rigscope_exporter.probes.readings import Metric, Sample
from rigscope_exporter.records.deployment import Model
from rigscope_exporter.store.deployments import Deployment

MAX_VALUES = 50

_MODEL_LABELS = tuple("model" if name == "name" else name for name in Model.__struct_fields__)

# fmt: off
DEPLOYMENT_METRICS = (
    Metric("deployment_info", "The model server's model and settings.", ("source", *_MODEL_LABELS)),
    Metric("deployment_last_seen_timestamp_seconds", "When the last message arrived."),
    Metric("deployment_heartbeat_interval_seconds", "Planned time between heartbeats."),
    Metric("deployment_closed", "1 if the deployment shut down cleanly, so no heartbeat is due."),
    Metric("deployment_value",
           f"One of the deployment's first {MAX_VALUES} runtime numbers. "
           "Absent once the deployment is closed or has missed three heartbeats.",
           ("key",)),
)
# fmt: on


def deployment_series(deployments: Iterable[Deployment], now: float) -> Iterator[Group]:
    for deployment in deployments:
        message = deployment.description
        model = dict(zip(_MODEL_LABELS, map(_text, asdict(message.model).values()), strict=True))
        samples = [
            Sample("deployment_info", 1, {"source": message.source} | model),
            Sample("deployment_last_seen_timestamp_seconds", deployment.last_seen),
            Sample("deployment_heartbeat_interval_seconds", message.interval_seconds),
            Sample("deployment_closed", int(deployment.closed)),
        ]
        if not (deployment.closed or deployment.is_overdue(now)):
            numbers = islice(message.runtime.items(), MAX_VALUES)
            samples += [Sample("deployment_value", float(v), {"key": key}) for key, v in numbers]
        yield (
            {
                "deployment_id": deployment.id,
                "deployment": message.name,
                "hostname": message.hostname,
            },
            samples,
        )


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
