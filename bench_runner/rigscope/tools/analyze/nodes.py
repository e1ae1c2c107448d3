"""A node's figures over its whole recording, and over the loaded part.

As in a run's summary, a sample describes the interval that ends at it and is weighted by that
interval's length. These figures include exact percentiles, so they are computed from columns.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rigscope.telemetry.summarise import longest_gap_seconds
from rigscope.tools.analyze.common import Floats, Json, Mask, Warnings
from rigscope.tools.analyze.recordings import GPU_FIGURES, Recording
from rigscope.tools.analyze.timeline import Span, on_log_clock

BUSY_PERCENT = 10

_BUSY_BYTES_PER_SECOND = 12.5e6  # 0.1 Gb/s
_LONGEST_PAUSE_SECONDS = 20  # an idle time up to this long still belongs to the load
_CLOCK_SLACK_SECONDS = 5
_DIRECTIONS = {"tx": "transmit_bytes", "rx": "receive_bytes"}
_COUNTS = {
    "rcv_errors": "port_rcv_errors",
    "xmit_discards": "port_xmit_discards",
    "xmit_wait_ticks": "port_xmit_wait",
}


class _Steps(NamedTuple):
    """How much a counter rose up to each sample, and in how long. Zero seconds: unknown."""

    rise: Floats
    seconds: Floats


class Node:
    def __init__(self, recording: Recording, name: str, span: Span, warnings: Warnings) -> None:
        self.recording, self._name, self._warnings = recording, name, warnings
        gaps = np.diff(recording.monotonic, prepend=np.inf)
        usual = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 0.0
        is_hole = gaps > longest_gap_seconds(usual)
        is_break = (gaps < 0) | is_hole | (recording.is_first > 0)
        if is_break[1:].any():
            warnings.add(
                f"{name} has {is_break.sum()} separate recordings. The time between them is left "
                "out."
            )
        self.interval_seconds, self._seconds = usual, np.where(is_break, 0, gaps)
        self._segment = is_break.cumsum()
        self._asked: Mask = (recording.wall_time >= span.start) & (recording.wall_time <= span.end)
        if not self._asked.any():
            first, last = (on_log_clock(t, 0) for t in recording.wall_time[[0, -1]])
            warnings.add(
                f"{name} has no sample between --since and --until: it runs from {first} to "
                f"{last} UTC. Do the clocks and zones agree?"
            )
        self._steps = {
            port: {c: self._steps_of(port, c) for c in (*_DIRECTIONS.values(), *_COUNTS.values())}
            for port in recording.ports
        }

    def loaded(self, loads: Sequence[Span]) -> Mask:
        """The samples in which the node was busy during a logged load, not during start-up."""
        busy = np.zeros(len(self._seconds), bool)
        for gpu in self.recording.gpus.values():
            busy |= gpu["gpu_util_pct"] >= BUSY_PERCENT
        for counters in self._steps.values():
            for rise, seconds in map(counters.__getitem__, _DIRECTIONS.values()):
                busy |= rise > _BUSY_BYTES_PER_SECOND * seconds
        busy &= self._asked & (self._seconds > 0)
        during = self._is_during(loads)
        if (busy & during).any():
            busy &= during
        elif loads and busy.any():
            self._warnings.add(
                f"{self._name} was idle while the logs show requests. Do their clocks agree?"
            )
        elapsed, places = self._seconds.cumsum(), np.flatnonzero(busy)
        before, after = places[:-1], places[1:]
        is_pause = (after - before > 1) & (
            elapsed[after - 1] - elapsed[before] <= _LONGEST_PAUSE_SECONDS
        )
        for start, end in zip(before[is_pause], after[is_pause], strict=True):
            busy[start:end] = True
        return busy

    def _is_during(self, loads: Sequence[Span]) -> Mask:
        """`loads` are in order and apart, so only the first that is not over can hold a sample."""
        starts, ends = np.array([*loads, (np.inf, np.inf)]).T
        times = self.recording.wall_time
        first = np.searchsorted(ends + _CLOCK_SLACK_SECONDS, times - self._seconds, "right")
        return np.asarray(times > starts[first] - _CLOCK_SLACK_SECONDS)

    def figures(self, which: Mask | None = None) -> Json:
        which = self._asked if which is None else which
        seconds = np.where(which, self._seconds, 0)
        weights = seconds if seconds.any() else which.astype(float)  # a lone sample
        gpus = self.recording.gpus
        times = self.recording.wall_time[which]
        return {
            "samples": int(which.sum()),
            "seconds": float(seconds.sum()),
            "start_wall_time": float((times - seconds[which]).min()) if len(times) else None,
            "end_wall_time": float(times.max()) if len(times) else None,
            "hcas": {
                port: _port_figures(counters, which) for port, counters in self._steps.items()
            },
            **_gpu_figures(gpus.values(), weights),
            "gpus": {str(index): _gpu_figures([gpu], weights) for index, gpu in gpus.items()},
        }

    def _steps_of(self, port: str, counter: str) -> _Steps:
        columns = self.recording.ports[port]
        read = np.flatnonzero(np.isfinite(columns[counter]))
        clock = columns["monotonic"][read]  # the port's own, which is the more exact
        clock = self.recording.monotonic[read] if np.isnan(clock).any() else clock
        rises, gaps = np.diff(columns[counter][read]), np.diff(clock)
        is_joined = (np.diff(self._segment[read]) == 0) & (gaps > 0)
        if (is_joined & (rises < 0)).any():
            self._warnings.add(
                f"{self._name}: counters of {port} were reset. That interval is left out."
            )
        good, steps = is_joined & (rises >= 0), _Steps(*np.zeros((2, len(self._seconds))))
        steps.rise[read[1:][good]], steps.seconds[read[1:][good]] = rises[good], gaps[good]
        return steps


def _port_figures(counters: dict[str, _Steps], which: Mask) -> Json:
    figures: Json = {}
    for short, counter in (_DIRECTIONS | _COUNTS).items():
        rise, seconds = (
            column[which & (counters[counter].seconds > 0)] for column in counters[counter]
        )
        total = float(rise.sum()) if len(rise) else None
        if short in _COUNTS:
            figures[short] = total
            continue
        rates = 8e-9 * rise / seconds
        figures[f"{short}_bytes"] = total
        figures[f"{short}_gbps"] = dict.fromkeys(("mean", "p95", "max"))
        if total is not None:
            figures[f"{short}_gbps"] = {
                "mean": 8e-9 * total / float(seconds.sum()),
                "p95": float(np.percentile(rates, 95)),
                "max": float(rates.max()),
            }
    return figures


def _gpu_figures(gpus: Iterable[dict[str, Floats]], weights: Floats) -> Json:
    """The readings of all the GPUs are pooled, so the power is per GPU."""
    figures: Json = {}
    counted = np.flatnonzero(weights)
    for field, (name, also) in GPU_FIGURES.items():
        values = np.array([gpu[field][counted] for gpu in gpus]).reshape(-1, len(counted) or 1)
        is_read = np.isfinite(values)
        read = values[is_read]
        own = np.broadcast_to(weights[counted], values.shape)[is_read] if len(read) else read
        figures[f"{name}_mean"] = float((read * own).sum() / own.sum()) if len(read) else None
        if also:
            place = {"p95": 95, "max": 100}[also]
            figures[f"{name}_{also}"] = float(np.percentile(read, place)) if len(read) else None
    return figures
