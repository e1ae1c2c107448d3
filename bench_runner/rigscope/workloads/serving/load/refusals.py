"""What a client does when its requests are refused: it waits, and in the end it stops."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from rigscope.workloads.serving.replies import Row

ALL_REFUSED = "The server kept refusing every request, so the run was stopped."

_FIRST_PAUSE_SECONDS, _MOST_PAUSE_SECONDS = 0.1, 5.0
_REFUSALS_AT_THE_START, _REFUSALS_LATER, _SECONDS_LATER = 5, 10, 10.0


def is_refusal(row: Row) -> bool:
    """Any failure before the first token, unless it has taken its time already."""
    return row.outcome not in {"ok", "timeout"} and not row.chunks


def is_final(row: Row) -> bool:
    """The request itself is at fault, so the same one would be refused again."""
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

    def note(self, row: Row) -> None:
        if is_refusal(row):
            self._since = self._since if self._in_a_row else row.ended_at
            self._in_a_row += 1
        else:
            self._in_a_row, self._has_served = 0, True

    def pause_seconds(self, told_seconds: float | None) -> float:
        """As told, or else twice as long for each round of refusals. It is never zero."""
        if told_seconds:
            return told_seconds
        rounds = (self._in_a_row - 1) // (self._streams or 1)
        return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(rounds, 16), _MOST_PAUSE_SECONDS)

    def is_hopeless(self, row: Row) -> bool:
        """After this refusal. A server that has served, or is only busy, is given longer."""
        twice_each = 2 * (self._streams or 0)
        if not self._has_served and (self._streams or is_final(row)):
            return self._in_a_row >= max(_REFUSALS_AT_THE_START, twice_each)
        return (
            self._in_a_row >= max(_REFUSALS_LATER, twice_each)
            and row.ended_at - self._since >= _SECONDS_LATER
        )
