"""`--find-batch-size`: makes the runs that a search asks for, and states what it found."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from rigscope.run.lifecycle import new_id
from rigscope.run.notes import limit_notes
from rigscope.run.workload import Job, Outcome, Runs
from rigscope.workloads.train.batch_search import LARGEST_BATCH, BatchSearch
from rigscope.workloads.train.settings import OUT_OF_MEMORY, TrainSettings
from rigscope_exporter.records.record import Record, Stat
from rigscope_exporter.records.units import format_quantity

_LEAST_STEPS = 5


class _StoppedError(Exception):
    """A trial was interrupted, or failed for another reason than its memory."""


class ModelSearch:
    def __init__(self, job: Job[TrainSettings], runs: Runs[TrainSettings], group_id: str) -> None:
        self._job, self._runs, self._group_id = job, runs, group_id
        self._search = BatchSearch(self._trial)
        self._latest: dict[int, Record] = {}
        self._batch = job.settings.batch_size
        self.best: int | None = None

    def run(self) -> None:
        with suppress(_StoppedError):
            self._search.run(self._job.settings.batch_size, self._job.settings.epochs)
            self.best = self._search.best()

    @property
    def record(self) -> Record:
        """The best batch's latest run, or else the run that ended the search."""
        return self._latest[self.best or self._batch]

    @property
    def settings(self) -> TrainSettings:
        return self._settings_for(self.best or self._batch)

    def summary(self) -> dict[str, Any]:
        search = self._search
        return {
            "best": self.best,
            "tied": [batch for batch in search.contenders if self.best and batch != self.best],
            "out_of_memory": sorted(search.too_large),
            "samples_per_second": {batch: search.speed(batch) for batch in sorted(search.trials)},
        }

    def verdict(self) -> str:
        name, search, start = self._job.subject, self._search, self._job.settings.batch_size
        if self.best is None:
            if self._batch in search.too_large:
                return f"{name}: no batch size fits. Lower --sequence-length or --size."
            return f"{name}: the search stopped at a batch of {self._batch}, and has no result."
        speed = search.speed(self.best)
        figures = f"{format_quantity(speed, 'number')} samples a second"
        if start in search.trials and start not in search.contenders:
            figures += f", {speed / search.speed(start):.2f} times as fast as {start}"
        text = f"{name}: --batch-size {self.best} is the fastest that fits ({figures})."
        if len(tied := search.contenders) > 1:
            text = (
                f"{name}: the batch sizes {', '.join(map(str, tied[:-1]))} and {tied[-1]} tie "
                f"within the noise. --batch-size {self.best} is the smallest that came within 5% "
                f"of the fastest ({figures})."
            )
        if 2 * self.best > LARGEST_BATCH and not search.too_large:
            text += " The search tries no larger batch."
        return text

    def _settings_for(self, batch: int) -> TrainSettings:
        """One epoch, of as many samples as it has at the first batch size."""
        first = self._job.settings
        steps = round(first.epoch_steps * first.batch_size / batch)
        steps = max(steps, min(_LEAST_STEPS, first.epoch_steps))
        return msgspec.structs.replace(first, batch_size=batch, steps_per_epoch=steps, epochs=1)

    def _trial(self, batch: int) -> Stat | None:
        job, self._batch = self._job._replace(settings=self._settings_for(batch)), batch
        record = self._latest[batch] = self._runs.run(job, self._group_id)
        if record.status == "ok":
            return record.metrics["samples_per_second"]
        if not (record.params or {}).get(OUT_OF_MEMORY):
            raise _StoppedError
        return None


def search_each(
    jobs: Sequence[Job[TrainSettings]], runs: Runs[TrainSettings]
) -> Iterator[ModelSearch]:
    group_id = new_id()
    for job in jobs:
        search = ModelSearch(job, runs, group_id)
        search.run()
        yield search
        if search.record.status == "interrupted":
            return


def outcome_of(searches: Sequence[ModelSearch]) -> Outcome:
    """Only each model's result is judged, so a batch that does not fit is no failure."""
    records = [search.record for search in searches]
    limits = [note for record in records for note in limit_notes(record, f"{record.subject}: ")]
    return Outcome(records, [search.verdict() for search in searches], conclusion=limits)
