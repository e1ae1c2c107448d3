"""Writes step times to the run folder as the training goes, so that a killed run keeps them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

_SINGLE_STEPS = 2000  # later steps share a row, so that a long job's file stays small
_EARLY_WRITE_SECONDS, _LATE_WRITE_SECONDS = 0.05, 1.0


class StepLog:
    def __init__(self, keep_samples: Callable[[Sequence[dict[str, Any]]], None]) -> None:
        self._keep_samples = keep_samples
        self._pending: list[float] = []
        self._written_steps = 0
        self._seconds_to_write = 0.0

    def add(self, seconds: float) -> None:
        """Quick steps are written together, since a write for each would slow them."""
        self._pending.append(seconds)
        self._seconds_to_write -= seconds
        if self._seconds_to_write <= 0:
            self.flush()

    def flush(self) -> None:
        first, pending = self._written_steps, self._pending
        singles = max(0, _SINGLE_STEPS - first)
        rows = [
            {"step": step, "steps": 1, "seconds": seconds}
            for step, seconds in enumerate(pending[:singles], first)
        ]
        if rest := pending[singles:]:
            rows.append({"step": first + singles, "steps": len(rest), "seconds": math.fsum(rest)})
        self._pending, self._written_steps = [], first + len(pending)
        is_early = self._written_steps < _SINGLE_STEPS
        self._seconds_to_write = _EARLY_WRITE_SECONDS if is_early else _LATE_WRITE_SECONDS
        if rows:
            self._keep_samples(rows)
