"""A short baseline, which a run takes in a child process if it has no ceiling."""

from typing import NamedTuple

from rigscope.run.results import Results
from rigscope.workloads.baseline.child_kernels import child_kernels
from rigscope.workloads.baseline.kernel import Task

# Other programs can only slow a kernel down, so the best of many short samples is the peak.
_SAMPLES, _SAMPLE_SECONDS, _TIMEOUT_SECONDS = 8, 0.05, 120.0
_LEAST_CPU_SHARE = 0.75  # of the threads' time. With less, they were waiting for a free CPU.


class Peaks(NamedTuple):
    figures: dict[str, float]  # by metric
    is_disturbed: bool


def measure_peaks(task: Task) -> Peaks:
    """Raises RunFailedError. Time that other programs took from the threads does not count."""
    figures, is_disturbed = {}, False
    cpu_seconds: list[float] = []
    with child_kernels(task, Results(), _TIMEOUT_SECONDS, cpu_seconds) as kernels:
        for metric, prepare in kernels.items():
            kernel, samples = prepare(), []
            for _ in range(_SAMPLES):
                work, seconds = kernel(_SAMPLE_SECONDS)
                share = cpu_seconds[-1] / seconds / task.threads if task.threads else 1
                samples.append((work / seconds, share))
            speed, share = max(samples)
            if 0 < share < _LEAST_CPU_SHARE:
                speed, is_disturbed = speed / share, True
            figures[metric] = speed
    return Peaks(figures, is_disturbed)
