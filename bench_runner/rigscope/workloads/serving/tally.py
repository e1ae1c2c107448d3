"""Adds up the rows of a load as they come, so that memory does not grow with the load."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping

import numpy as np

from rigscope.stats.series import Series
from rigscope.workloads.serving.endpoints.figures import EndpointTally, has_usable_output
from rigscope.workloads.serving.rows import Row

_SERIES = (
    *("client_queue_seconds", "ttft_seconds", "tpot_seconds", "e2e_latency_seconds"),
    *("request_tokens", "reply_tokens", "first_turn_ttft_seconds", "later_turn_ttft_seconds"),
)
_LEAST_SETTLED_AT_ONCE = 500


class Total:
    """The sum of a field that some rows lack."""

    def __init__(self) -> None:
        self.sum = self.count = 0

    def add(self, value: int | None) -> None:
        if value is not None:
            self.sum += value
            self.count += 1


class Concurrency:
    """The most requests that were open at once, from their exact times."""

    def __init__(self) -> None:
        self._sent, self._ended = array("d"), array("d")
        self._open = self._peak = 0  # before the times that are still held
        self._settle_above = _LEAST_SETTLED_AT_ONCE
        self.open_seconds = 0.0

    def add(self, sent_at: float, ended_at: float) -> None:
        self._sent.append(sent_at)
        self._ended.append(ended_at)
        self.open_seconds += ended_at - sent_at

    def settle(self, seconds: float) -> None:
        """Says that every request that was sent before `seconds` has been added."""
        if len(self._ended) > self._settle_above:
            self._count_before(seconds)
            self._settle_above = 2 * len(self._ended) + _LEAST_SETTLED_AT_ONCE

    def peak(self) -> int:
        self._count_before(math.inf)
        return self._peak

    def _count_before(self, seconds: float) -> None:
        sent, ended = np.sort(self._sent), np.sort(self._ended)
        starts, ends = int(sent.searchsorted(seconds)), int(ended.searchsorted(seconds))
        added = np.arange(1, starts + 1) - ended.searchsorted(sent[:starts], side="right")
        if starts:
            self._peak = max(self._peak, self._open + int(added.max()))
        self._open += starts - ends
        self._sent = array("d", sent[starts:].tobytes())
        self._ended = array("d", ended[ends:].tobytes())


class Tally:
    def __init__(self, slo: Mapping[str, float]) -> None:
        self.slo = slo
        self.count = self.ok = self.met = self.met_output_tokens = 0
        self.last_end_seconds = 0.0
        self.failures: Counter[str] = Counter()  # by cause
        self.failure_examples: dict[str, str] = {}  # each cause's first message
        self.series, self.concurrency = Series(_SERIES), Concurrency()
        # The rest covers only the requests that succeeded.
        self.output_tokens = self.asked_output_tokens = 0
        self.prompt_tokens, self.asked_prompt_tokens = Total(), Total()
        self.cached_tokens = Total()
        self.counted_by: set[str | None] = set()
        self.doubts: Counter[str] = Counter()
        self.timed = self.untimed_in_doubt = 0  # replies with a TPOT, and doubtful ones without
        self.models: Counter[str] = Counter()  # those that the data set names
        self.endpoint = EndpointTally()

    def add(self, row: Row) -> None:
        self.count += 1
        self.last_end_seconds = max(self.last_end_seconds, row.ended_at)
        if row.sent_at is not None:
            self.concurrency.add(row.sent_at, row.ended_at)
        self.series.add(row.request, [math.nan if v is None else v for v in _series_values(row)])
        if row.outcome == "ok":
            self._add_success(row)
        else:
            self.failures[row.outcome] += 1
            self.failure_examples.setdefault(row.outcome, row.error or "")

    def _add_success(self, row: Row) -> None:
        self.ok += 1
        self.output_tokens += row.output_tokens or 0
        self.asked_output_tokens += row.asked_output_tokens
        self.prompt_tokens.add(row.prompt_tokens)
        self.asked_prompt_tokens.add(row.asked_prompt_tokens)
        self.cached_tokens.add(row.cached_tokens)
        self.counted_by.add(row.counted_by)
        self.endpoint.add(row)
        if self.slo and meets(row, self.slo):
            self.met += 1
            self.met_output_tokens += row.output_tokens or 0
        if row.doubt:
            self.doubts[row.doubt] += 1
        if row.tpot_seconds is not None:
            self.timed += 1
        elif row.doubt:
            self.untimed_in_doubt += 1
        if row.model:
            self.models[row.model] += 1


def _series_values(row: Row) -> tuple[float | None, ...]:
    """In the order of _SERIES."""
    if row.outcome != "ok":
        return (row.client_queue_seconds, *[None] * (len(_SERIES) - 1))
    return (
        *(row.client_queue_seconds, row.ttft_seconds, row.tpot_seconds, row.e2e_latency_seconds),
        *(row.prompt_tokens, row.output_tokens),
        row.ttft_seconds if row.turn == 1 else None,
        row.ttft_seconds if (row.turn or 0) > 1 else None,
    )


def meets(row: Row, slo: Mapping[str, float]) -> bool:
    """Times count from when the request was due, because a user also waits in that queue."""
    if row.e2e_latency_seconds is None or not has_usable_output(row):
        return False
    waited = row.client_queue_seconds or 0
    took = {
        "ttft": math.inf if row.ttft_seconds is None else waited + row.ttft_seconds,
        "e2e": waited + row.e2e_latency_seconds,
        "tpot": row.tpot_seconds or (0 if row.output_tokens == 1 else math.inf),
    }
    return all(took[name] <= limit for name, limit in slo.items())
