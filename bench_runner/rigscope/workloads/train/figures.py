"""Turns step times into metrics and a projection, for reference models and users' own loops."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rigscope.run.hardware import Hardware
from rigscope.run.results import Results
from rigscope.stats.distributions import distribution
from rigscope.workloads.train.projection import Prices, project, running_costs
from rigscope_exporter.records.record import Stat

_MOST_EPOCHS = 2000


class Timings(NamedTuple):
    before_seconds: float  # start-up and warm-up
    step_seconds: Sequence[float]  # each step after the warm-up
    samples: float  # in those steps, over all ranks
    epoch_seconds: Sequence[float] = ()
    tokens: float = 0  # counted like the samples


class Priced(Protocol):
    @property
    def price_per_kwh(self) -> float | None: ...
    @property
    def price_per_hour(self) -> float | None: ...


def add_running_costs(settings: Priced, results: Results, hardware: Hardware) -> None:
    if projected := results.metrics.get("projected_training_seconds"):
        prices = Prices(settings.price_per_kwh, settings.price_per_hour)
        results.add(running_costs(projected, hardware.mean_watts, prices))


def add_figures(results: Results, timings: Timings, total_steps: int | None) -> None:
    if not timings.step_seconds:
        return
    step = distribution(timings.step_seconds)
    if total_steps:
        projected = project(timings.step_seconds, total_steps, timings.before_seconds)
        results.add({"projected_training_seconds": projected})
        results.params["total_steps"] = total_steps
    results.add({"step_seconds": step})
    for metric, total in (
        ("samples_per_second", timings.samples),
        ("tokens_per_second", timings.tokens),
    ):
        if total and step.value:
            results.add({metric: _rate(total / len(timings.step_seconds), step)})
    for seconds in timings.epoch_seconds:
        results.add_repeat({"epoch_seconds": seconds})
    results.params["epoch_times"] = list(timings.epoch_seconds[:_MOST_EPOCHS])


def _rate(per_step: float, step: Stat) -> Stat:
    if step.ci_low and step.ci_high:
        low, high = per_step / step.ci_high, per_step / step.ci_low
        return Stat(per_step / step.value, ci_low=low, ci_high=high)
    return Stat(per_step / step.value)
