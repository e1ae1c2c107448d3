"""The limit of a training step whose parts are known."""

import msgspec
import pytest

from rigscope.run.limit import LimitInput
from rigscope.run.results import Results
from rigscope.workloads.baseline.ceiling import Ceiling
from rigscope.workloads.train import limit
from rigscope.workloads.train.evidence import EVIDENCE, Evidence, Loader
from rigscope_exporter.records.record import Finding

PEAKS = Ceiling(bytes_per_second=1e12, flops_per_second={"float32": 1e13, "bfloat16": 1e14})
REFERENCE = {"is_reference": True, "batch_size": 8, "fixed_share": 0.1}
THROTTLED = {"gpu": 0, "share": 1, "clock_hertz": 1e9, "max_clock_hertz": 2e9}


@pytest.fixture(autouse=True)
def _known_peaks(monkeypatch):
    monkeypatch.setattr(limit, "find_ceiling", lambda *_: PEAKS)


def judged(data=None, busy=None, findings=(), **evidence):
    """A step takes one second."""
    results = Results()
    figures = {"step_seconds": 1.0, "step_data_seconds": data, "gpu_utilization_ratio": busy}
    results.add({metric: value for metric, value in figures.items() if value is not None})
    results.params[EVIDENCE] = msgspec.to_builtins(Evidence(device_name="A GPU", **evidence))
    results.params["ranks"] = [{"hostname": h, "own_step_seconds": 0.1} for h in "ab"]
    return limit.training_limit(None, LimitInput(results, None, findings, None, None)), results


@pytest.mark.parametrize(
    ("step", "resource", "ideal_gain"),
    [
        ({"data": 0.5, "loader": Loader(workers=0), "cores": 8}, "data_loading", 2),
        ({"data": 0, "busy": 0.4, "loader": Loader()}, "overhead", 2.5),
        (REFERENCE | {"fixed_share": 0.8}, "overhead", 4 / (0.8 + 4 * 0.2)),
        (REFERENCE | {"alone_seconds": [0.25, 1]}, "communication", 4),
        (REFERENCE | {"alone_seconds": [0.5, 0.5]}, "communication", 4 / (0.55 + 4 * 0.45)),
        ({"flops": 6e12}, "compute", 1 / (0.4 + 0.6 / 10)),
        (REFERENCE | {"flops": 6e12, "moved_bytes": 3e11}, "compute", 1 / (0.4 + 0.6 / 10)),
        (REFERENCE | {"flops": 5e11, "moved_bytes": 6e11}, "memory_bandwidth", 1.7),
        ({"findings": [Finding("gpu_power_capped", "warning", "", THROTTLED)]}, "throttling", 2),
    ],
)
def test_the_limit_is_named_and_its_first_advice_holds_the_ideal_gain(step, resource, ideal_gain):
    found, _ = judged(**step)

    assert found.resource == resource
    assert found.advice[0].gain_low <= ideal_gain <= found.advice[0].gain_high
    assert all(1 <= a.gain_low <= a.gain_high <= 2 * a.gain_low for a in found.advice)


def test_an_unknown_limit_names_what_is_missing():
    found, _ = judged()

    assert found.resource == "unknown"
    assert all(words in found.message for words in ("run.batches", "flops_per_sample"))


def test_the_utilisation_is_that_of_the_precision_and_never_above_one():
    possible, impossible = (judged(flops=5e13, precision=p) for p in ("bf16", "fp32"))

    assert possible[1].value("flops_utilization_ratio") == pytest.approx(0.5)
    assert impossible[1].value("flops_utilization_ratio") is None
    assert "Check flops_per_sample" in impossible[0].message


def test_traffic_above_the_peak_came_from_a_cache():
    assert judged(**REFERENCE, flops=5e11, moved_bytes=2e12)[0].resource == "compute"
