"""How long the exporter waits for things. Users get the defaults; tests pass shorter waits."""

import msgspec


class Waits(msgspec.Struct, frozen=True, kw_only=True):
    # A device is down once it has been silent for five intervals, and for at least this long.
    least_silent_seconds: float = 5.0
    # Slow-changing values are read again, and devices are listed again, after this many intervals.
    slow_intervals: int = 10
    worker_restart_seconds: float = 3.0
    tool_timeout_seconds: float = 4.0  # for a vendor's command-line tool
    store_lock_seconds: float = 2.0  # while another program has locked the store
    # In `rigscope check`, a device is hung if it is still silent this long after its peers.
    check_answer_seconds: float = 1.5
    check_gap_seconds: float = 0.3  # between the two readings of `rigscope check`
