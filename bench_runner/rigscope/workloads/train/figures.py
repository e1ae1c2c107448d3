"""From step times to figures and a projection, for our models and the user's alike."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from rigscope.run.workload import Measurement
from rigscope.stats.distributions import distribution
from rigscope.workloads.train.projection import Prices, project, running_costs
from rigscope_exporter.records.record import Stat

_MOST_EPOCHS = 2000


class Timings(NamedTuple):
    before_seconds: float  # start-up and warm-up
    step_seconds: Sequence[float]  # each step after those
    samples: float  # in those steps, over all ranks
    epoch_seconds: Sequence[float] = ()


def add_figures(
    run: Measurement, timings: Timings, total_steps: int | None, prices: Prices
) -> None:
    if not timings.step_seconds:
        return
    step = distribution(timings.step_seconds)
    if total_steps:
        projected = project(step, total_steps, timings.before_seconds)
        run.distributions["projected_training_seconds"] = projected
        run.params["total_steps"] = total_steps
        run.from_power = lambda watts: running_costs(projected, watts, prices)
    run.distributions["step_seconds"] = step
    if timings.samples and step.value:
        each = timings.samples / len(timings.step_seconds)
        rate = Stat(each / step.value)
        if step.ci_low and step.ci_high:
            rate = msgspec.structs.replace(
                rate, ci_low=each / step.ci_high, ci_high=each / step.ci_low
            )
        run.distributions["samples_per_second"] = rate
    for seconds in timings.epoch_seconds:
        run.observe({"epoch_seconds": seconds})
    run.params["epoch_times"] = list(timings.epoch_seconds[:_MOST_EPOCHS])
