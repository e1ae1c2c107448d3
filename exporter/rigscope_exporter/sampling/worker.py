"""Runs a probe in its own process, because a driver can crash, or hang and ignore signals."""

import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from rigscope_exporter.common.children import Channel, connect_to_parent
from rigscope_exporter.probes.readings import Report
from rigscope_exporter.sampling.poller import Poller
from rigscope_exporter.sampling.wire import Encoder, Refresh, Start

# A process keeps the library that it first loaded, so only a new process can recover from these.
NEEDS_NEW_PROCESS = {"version_mismatch", "error"}


def _follow_orders(channel: Channel[bytes, Refresh], poller: Poller) -> NoReturn:
    with suppress(EOFError):
        while order := channel.receive():
            poller.refresh(slow=order.slow)
    os._exit(0)


def _run(start: Start, channel: Channel[bytes, Refresh]) -> None:
    encoder = Encoder()

    def publish(report: Report) -> None:
        try:
            channel.send(encoder.encode(report))
        except OSError:
            os._exit(0)
        if report.reason in NEEDS_NEW_PROCESS:
            os._exit(0)

    poller = Poller(start.probe_class(start.settings), publish)
    threading.Thread(target=_follow_orders, args=[channel, poller], daemon=True).start()
    poller.run(start.origin)


def main() -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what the driver prints goes to the log
    channel = connect_to_parent(check_seconds=5)  # each wake-up adds to the exporter's cost
    with suppress(EOFError):
        if isinstance(start := channel.receive(), Start):
            _run(start, channel)


if __name__ == "__main__":
    main()
