"""The helper process of `rigscope.announce`. It sends the host program's data to the exporter."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from rigscope.servers import environment
from rigscope.telemetry.tree import is_alive
from rigscope.tools.announce.messages import Start, Update
from rigscope.tools.announce.sender import Sender
from rigscope_exporter.common.children import Channel, connect_to_parent, parent_pid
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.config.options import default_data_dir

_SHUTDOWN_SECONDS = 10.0


class _Updates:
    """Receives the host's updates on a thread, because sending to the exporter can hang."""

    def __init__(self, channel: Channel[str, Update], first: Update) -> None:
        self.latest = first
        self.arrived, self.ended = threading.Event(), threading.Event()
        self.arrived.set()
        threading.Thread(target=self._receive, args=[channel], daemon=True).start()

    def _receive(self, channel: Channel[str, Update]) -> None:
        with suppress(EOFError):
            while not self.latest.is_closing and (update := channel.receive()):
                self.latest = update
                self.arrived.set()
        self.ended.set()
        time.sleep(_SHUTDOWN_SECONDS)
        os._exit(0)  # even if a driver or the exporter hangs


def main(host: psutil.Process) -> None:
    channel = connect_to_parent(lambda: is_alive(host))
    with suppress(EOFError):
        if isinstance(start := channel.receive(), Start):
            _announce(start, channel)


def _announce(start: Start, channel: Channel[str, Any]) -> None:
    updates = _Updates(channel, Update(start.runtime))
    try:
        url, token = environment.push_url(start.push_url), environment.token()
    except UsageError as error:
        _report(channel, str(error))
        updates.ended.wait()
        return
    sender = Sender(start.subject, start.interval_seconds, url, token, default_data_dir(os.environ))
    reported = None
    while True:
        if updates.arrived.is_set():  # a host that has frozen gets no heartbeat
            updates.arrived.clear()
            sender.beat(updates.latest.runtime)
        if sender.problem and sender.problem != reported:
            _report(channel, f"{url}: {sender.problem}")
        reported = sender.problem
        if updates.ended.wait(sender.pause_seconds):
            break
    # After a crash no closing message is sent, so that the missing heartbeats raise an alert.
    if updates.latest.is_closing:
        sender.close(updates.latest.runtime)


def _report(channel: Channel[str, Any], problem: str) -> None:
    with suppress(OSError):
        channel.send(redact_text(problem))


# The fork leaves the host with no child process, so the host's own wait() never waits for this one.
if __name__ == "__main__" and os.fork() == 0:
    main(psutil.Process(parent_pid()))
