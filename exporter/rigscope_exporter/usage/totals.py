"""What each owner has used. The number of owners is bounded."""

from collections.abc import Iterator
from dataclasses import dataclass

from rigscope_exporter.probes.readings import Holder, Labels, Sample
from rigscope_exporter.usage.metrics import USAGE_LABELS

MOST_OWNERS = 100
OTHERS = Holder("(other)")
# An owner's series end after a day without use, or after an hour if another owner needs the room.
_KEPT_SECONDS, _LEAST_KEPT_SECONDS = 86_400, 3600

_Owner = tuple[str, ...]  # the values of USAGE_LABELS


@dataclass(slots=True)
class Total:
    labels: Labels
    start: float
    last_use: float
    seconds: float = 0.0
    idle_seconds: float | None = None  # None until a GPU of the owner has told its utilisation
    joules: float | None = None


class Totals:
    def __init__(self) -> None:
        self._totals: dict[_Owner, Total] = {}

    def of(self, holder: Holder, now: float) -> Total:
        """The total to add to. `now` is in seconds since 1970."""
        owner = (holder.user, holder.account, holder.workload_namespace)
        if owner not in self._totals:
            if len(self._totals) >= MOST_OWNERS:
                self._drop_unused(now - _LEAST_KEPT_SECONDS)
            if len(self._totals) >= MOST_OWNERS and holder != OTHERS:
                return self.of(OTHERS, now)
            self._totals[owner] = Total(dict(zip(USAGE_LABELS, owner, strict=True)), now, now)
        total = self._totals[owner]
        total.last_use = now
        return total

    def series(self, now: float) -> Iterator[tuple[Labels, list[Sample]]]:
        self._drop_unused(now - _KEPT_SECONDS)
        for total in self._totals.values():
            values = (
                ("usage_gpu_seconds_total", total.seconds),
                ("usage_idle_gpu_seconds_total", total.idle_seconds),
                ("usage_energy_joules_total", total.joules),
                ("usage_start_timestamp_seconds", total.start),
            )
            yield total.labels, [Sample(name, round(v, 3)) for name, v in values if v is not None]

    def _drop_unused(self, since: float) -> None:
        self._totals = {owner: t for owner, t in self._totals.items() if t.last_use >= since}
