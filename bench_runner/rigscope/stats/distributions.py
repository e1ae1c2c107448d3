"""Summarises many values that come one after another, such as latencies or step times."""

import copy
import math
from array import array
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from rigscope.stats.repeats import summarise
from rigscope_exporter.records.record import Stat

BLOCKS = 5

_PERCENTILES = (50, 90, 95, 99)


def distribution(values: ArrayLike) -> Stat:
    """`values` are in order of time. Percentiles are interpolated linearly.

    Consecutive values are autocorrelated, so the interval comes from the means of a few blocks.
    """
    series = np.asarray(values, float)
    mean = float(series.mean())
    if len(series) == 1:
        return Stat(mean, 1, mean, mean, None, mean, mean, mean, mean)
    spread = (series.min(), series.max(), series.std(ddof=1), *np.percentile(series, _PERCENTILES))
    stat = Stat(mean, len(series), *map(float, spread))
    blocks = summarise([float(b.mean()) for b in np.array_split(series, min(BLOCKS, len(series)))])
    margin = (blocks.ci_high or 0) - blocks.value
    low = mean - margin if series.min() < 0 else max(0.0, mean - margin)
    return msgspec.structs.replace(stat, ci_low=low, ci_high=mean + margin)


class Histogram:
    """Any number of durations in constant memory. Only percentiles are rounded, to 0.1%."""

    _LEAST_SECONDS, _MOST_SECONDS, _WIDTH = 1e-7, 1e6, 0.001
    _VALUES_PER_BATCH = 4096  # sorting a few values into buckets costs nearly as much as many

    def __init__(self) -> None:
        self._weights = np.zeros(
            int(math.log(self._MOST_SECONDS / self._LEAST_SECONDS) / self._WIDTH) + 1
        )
        self._weight = self._sum = self._squares = 0.0
        self._min, self._max = math.inf, -math.inf
        self._batch, self._batch_weights = array("d"), array("d")

    def add(self, seconds: ArrayLike, weight: ArrayLike | None = None) -> None:
        """`weight` has one number for each value. Without it, each counts once."""
        self._batch.frombytes(np.asarray(seconds, float).tobytes())
        if weight is None:
            self._batch_weights += array("d", [1]) * (len(self._batch) - len(self._batch_weights))
        else:
            self._batch_weights.frombytes(np.asarray(weight, float).tobytes())
        if len(self._batch) >= self._VALUES_PER_BATCH:
            self._add_batch()

    def _add_batch(self) -> None:
        if not self._batch:
            return
        values, weights = np.frombuffer(self._batch), np.frombuffer(self._batch_weights)
        self._batch, self._batch_weights = array("d"), array("d")
        held = np.minimum(np.maximum(values, self._LEAST_SECONDS), self._MOST_SECONDS)
        buckets = (np.log(held / self._LEAST_SECONDS) / self._WIDTH).astype(np.intp)
        np.add.at(self._weights, buckets, weights)
        weighted = values * weights
        self._weight += float(weights.sum())
        self._sum += float(weighted.sum())
        self._squares += float((weighted * values).sum())
        self._min = min(self._min, float(values.min()))
        self._max = max(self._max, float(values.max()))

    def merge(self, other: Self) -> Self:
        """A new histogram of the values of both. Their buckets are equal, so nothing is lost."""
        merged = copy.deepcopy(self)
        merged._add_histogram(other)  # noqa: SLF001 - it is of this class
        return merged

    def _add_histogram(self, other: Self) -> None:
        self._batch += other._batch
        self._batch_weights += other._batch_weights
        self._weights += other._weights
        self._weight += other._weight
        self._sum += other._sum
        self._squares += other._squares
        self._min, self._max = min(self._min, other._min), max(self._max, other._max)

    def stat(self, *, counted: bool = True) -> Stat | None:
        """`counted` says that the weights are numbers of values, and so add up to `n`."""
        self._add_batch()
        if not self._weight:
            return None
        mean = self._sum / self._weight
        stdev = math.sqrt(max(0.0, self._squares / self._weight - mean**2))
        buckets = np.searchsorted(
            self._weights.cumsum(), np.array(_PERCENTILES) / 100 * self._weight
        )
        middles = self._LEAST_SECONDS * np.exp((buckets + 0.5) * self._WIDTH)
        percentiles = map(float, middles.clip(self._min, self._max))
        count = round(self._weight) if counted else None
        return Stat(mean, count, self._min, self._max, stdev, *percentiles)
