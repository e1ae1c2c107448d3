"""What a reader must know about how a run's figures came about."""

from collections import defaultdict
from collections.abc import Iterator

from rigscope.findings.base import WITHHELD
from rigscope.results.facts import dig, figure_of
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import format_metric

CLIENT_CLOCK = "client_clock"
_NOTABLE_WAIT_SECONDS = 0.05


def remarks(record: Record) -> Iterator[str]:
    wait, first = (figure_of(record, f"{name}_seconds") or 0 for name in ("server_wait", "ttft"))
    if wait > max(_NOTABLE_WAIT_SECONDS, first / 5):
        spent = format_metric("server_wait_seconds", wait)
        yield f"{spent} of the first token was a wait. Is the server shared?"
    for metric, source in (record.sources or {}).items():
        if source == CLIENT_CLOCK:
            title = describe(metric).title
            yield f"{title} (~) was timed by the client, since the server left time out."
    yield from _withheld(record)
    if invalid := (record.params or {}).get("invalid_samples"):
        reasons = ", ".join(f"{count} {why.replace('_', ' ')}" for why, count in invalid.items())
        yield f"samples left out: {reasons}."


def _withheld(record: Record) -> Iterator[str]:
    withheld = dig(record.params, WITHHELD)
    if isinstance(withheld, dict):
        titles = defaultdict(list)
        for metric, reason in withheld.items():
            titles[str(reason)].append(describe(metric).title)
        for reason, left_out in titles.items():
            yield f"no figure for {', '.join(left_out)}. {reason}"
