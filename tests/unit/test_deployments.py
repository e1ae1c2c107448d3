"""The exporter's registry of deployments."""

from rigscope_exporter.metrics.deployments import MAX_VALUES, deployment_series
from rigscope_exporter.records.deployment import Message
from rigscope_exporter.store.database import Database
from rigscope_exporter.store.deployments import MAX_DEPLOYMENTS, Registry


def test_the_registry_is_bounded_and_forgets_the_silent(tmp_path):
    now = [0.0]
    database = Database(tmp_path)
    registry = Registry(database, expire_seconds=1000, clock=lambda: now[0])
    runtime = {f"k{number}": number for number in range(199)}
    message = Message(
        schema_version=1,
        type="description",
        name="a",
        hostname="h",
        interval_seconds=1,
        runtime=runtime,
    )
    for number in range(MAX_DEPLOYMENTS + 1):
        now[0] = number
        registry.receive(f"d{number:03}", message)

    assert [d.id for d in registry.current()] == [f"d{n:03}" for n in range(1, MAX_DEPLOYMENTS + 1)]
    series = list(deployment_series(registry.current(), now[0]))
    values = [sum(s.metric == "deployment_value" for s in samples) for _, samples in series]
    assert values[-5:] == [0, *[MAX_VALUES] * 4]  # more than three heartbeats late, or not

    now[0] = MAX_DEPLOYMENTS + 1000
    assert [deployment.id for deployment in registry.current()] == [f"d{MAX_DEPLOYMENTS}"]
    database.close()
