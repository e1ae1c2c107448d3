"""Summarises several measurements of any number of events, in bounded memory."""

from array import array
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from rigscope.stats.distributions import BLOCKS, Histogram, distribution
from rigscope.stats.repeats import summarise
from rigscope_exporter.records.record import Stat

MOST_EXACT = 50_000

_EVENTS_PER_CHUNK = 500


class Series:
    """Above `most_exact` events, percentiles are rounded to 0.1%. Means are always exact."""

    def __init__(self, names: Sequence[str], most_exact: int = MOST_EXACT) -> None:
        self._names, self._most_exact = names, most_exact
        self._width = 1 + len(names)
        self._table = array("d")  # for each event, its place and then its values
        self._count = self._summarised = 0
        self._histograms = [Histogram() for _ in names]
        self._chunks = array("d")  # for each chunk of events, its sums and then its counts

    def add(self, place: int, values: Sequence[float]) -> None:
        """`place` puts the events in order. A value that is not known is NaN."""
        self._table.append(place)
        self._table.extend(values)
        self._count += 1
        # Small steps from the start, because one large step would delay the caller.
        if self._count - self._summarised == _EVENTS_PER_CHUNK:
            self._summarise_chunk()

    def stats(self) -> dict[str, Stat]:
        if self._count <= self._most_exact:
            table = self._last_events(self._count)
            columns = (_known(column) for column in table[table[:, 0].argsort(), 1:].T)
            return {n: distribution(c) for n, c in zip(self._names, columns, strict=True) if len(c)}
        self._summarise_chunk()
        chunks = np.array(self._chunks).reshape(-1, 2, len(self._names))
        return {
            name: _with_interval(stat, chunks[:, :, place])
            for place, name in enumerate(self._names)
            if (stat := self._histograms[place].stat())
        }

    def _last_events(self, count: int) -> NDArray[np.float64]:
        values = self._table[len(self._table) - count * self._width :]
        return np.array(values).reshape(count, self._width)

    def _summarise_chunk(self) -> None:
        columns = list(map(_known, self._last_events(self._count - self._summarised)[:, 1:].T))
        for histogram, column in zip(self._histograms, columns, strict=True):
            histogram.add(column)
        self._chunks.extend([*(column.sum() for column in columns), *map(len, columns)])
        self._summarised = self._count
        if self._count > self._most_exact:
            self._table = array("d")


def _known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]


def _with_interval(stat: Stat, chunks: NDArray[np.float64]) -> Stat:
    """Each row of `chunks` is a sum and a count."""
    chunks = chunks[chunks[:, 1] > 0]
    if len(chunks) < BLOCKS:
        return stat
    blocks = (block.sum(axis=0) for block in np.array_split(chunks, BLOCKS))
    means = summarise([float(total / count) for total, count in blocks])
    margin = (means.ci_high or 0) - means.value
    return msgspec.structs.replace(
        stat, ci_low=max(0.0, stat.value - margin), ci_high=stat.value + margin
    )
