"""Decides how long to pause after a refused request, and when to stop the load."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from rigscope.workloads.serving.rows import Row

_FIRST_PAUSE_SECONDS, _MOST_PAUSE_SECONDS = 0.1, 5.0
_REFUSALS_AT_THE_START, _REFUSALS_LATER, _SECONDS_LATER = 5, 10, 10.0


def is_refusal(row: Row) -> bool:
    """Any failure before the first token, except a timeout."""
    return row.outcome not in {"ok", "timeout"} and not row.chunks


def is_invalid_request(row: Row) -> bool:
    """The server rejected the request itself, so it would reject the same request again."""
    return row.outcome.startswith(("http_3", "http_4")) and row.outcome[-3:] not in {"408", "429"}


def retry_after_seconds(header: bytes | None, now: datetime) -> float | None:
    text = (header or b"").decode("latin-1").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds())


class Refusals:
    """Follows the outcomes of one phase's requests."""

    def __init__(self, streams: int | None) -> None:
        """`streams` is None in an open loop."""
        self._streams = streams
        self._in_a_row, self._since, self._has_served = 0, 0.0, False

    def add(self, row: Row) -> None:
        if is_refusal(row):
            self._since = self._since if self._in_a_row else row.ended_at
            self._in_a_row += 1
        else:
            self._in_a_row, self._has_served = 0, True

    def pause_seconds(self, asked_seconds: float | None) -> float:
        """As long as the server asked, or else doubling with each round of refusals. Never 0."""
        if asked_seconds:
            return asked_seconds
        rounds = (self._in_a_row - 1) // (self._streams or 1)
        return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(rounds, 16), _MOST_PAUSE_SECONDS)

    def should_stop(self, row: Row) -> bool:
        """After this refusal. A server that is only busy, or has worked, gets more time."""
        two_per_stream = 2 * (self._streams or 0)
        if not self._has_served and (self._streams or is_invalid_request(row)):
            return self._in_a_row >= max(_REFUSALS_AT_THE_START, two_per_stream)
        return (
            self._in_a_row >= max(_REFUSALS_LATER, two_per_stream)
            and row.ended_at - self._since >= _SECONDS_LATER
        )
