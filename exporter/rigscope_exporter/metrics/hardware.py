"""The series made from the sampler's readings."""

from collections.abc import Iterator

from rigscope_exporter import __version__
from rigscope_exporter.config.options import Config
from rigscope_exporter.metrics.health import HEALTH_METRICS
from rigscope_exporter.metrics.render import Group
from rigscope_exporter.probes.readings import Metric, Sample, Snapshot, known
from rigscope_exporter.probes.registry import PROBES
from rigscope_exporter.usage.metrics import USAGE_METRICS

EXPORTER_METRICS = (
    Metric("exporter_info", "The exporter's version.", ("version",)),
    Metric("probe_up", "1 if the probe works. If not, probe_status gives the reason.", ("probe",)),
    Metric("probe_status", "The probe's state, in the label `reason`.", ("probe", "reason")),
    *HEALTH_METRICS,
    Metric("expected_gpus", "GPUs that the node should have, from --expect.gpus."),
    Metric("expected_hca_ports", "Active RDMA ports that the node should have."),
    Metric("expected_hca_rate_bytes_per_second", "Link rate that the RDMA ports should have."),
)

HARDWARE_METRICS = {
    metric.name: metric
    for table in (EXPORTER_METRICS, USAGE_METRICS, *(probe.metrics for probe in PROBES.values()))
    for metric in table
}


def steady_series(snapshot: Snapshot, config: Config) -> Iterator[Group]:
    gigabits = config.expect_hca_rate_gbps
    expected = [
        ("expected_gpus", config.expect_gpus),
        ("expected_hca_ports", config.expect_hca_ports),
        ("expected_hca_rate_bytes_per_second", gigabits and gigabits * 1e9 / 8),
    ]
    yield {}, known(expected)
    yield {"version": __version__}, [Sample("exporter_info", 1)]
    for name, report in snapshot.items():
        up = Sample("probe_up", int(report.reason == "ok"))
        yield {"probe": name}, [up, Sample("probe_status", 1, {"reason": report.reason})]
        for device in report.devices:
            yield device.labels, device.slow_samples
            yield device.labels, device.events


def moving_series(snapshot: Snapshot) -> list[Group]:
    return [(d.labels, d.samples) for report in snapshot.values() for d in report.devices]
