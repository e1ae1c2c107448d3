"""`should_monitor`."""

import pytest

from rigscope import should_monitor


@pytest.mark.parametrize(
    ("thresholds", "variable", "expected"),
    [
        (None, "", False),
        ({"gpu_util_mean_min": None, "ttft_max": 1}, "0", False),
        ({"gpu_util_p50_min": 0}, "", True),
        ({}, "Yes", True),
    ],
)
def test_should_monitor(monkeypatch, thresholds, variable, expected):
    monkeypatch.setenv("GPU_UTIL_LOG", variable)

    assert should_monitor(thresholds) is expected
