"""One start of the server under test: its port, its readiness and its end."""

import os
import secrets
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests

from rigscope.servers.http import session_for
from rigscope.system import interrupts
from rigscope.system.errors import RunFailedError
from rigscope.tools.tune.causes import last_words, why_it_ended
from rigscope.tools.tune.messages import Ended, Launch, Started
from rigscope.workloads.serving.load.target import Target
from rigscope_exporter.common.children import Child
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import format_quantity

TOO_SLOW = "The server was not ready"

# Below the ports of outgoing connections, one of which could take it while the model loads.
_PORTS = range(12_000, 24_000)
_LEAST_POLL_SECONDS, _MOST_POLL_SECONDS = 0.02, 1.0
_REPLY_SECONDS, _RELEASE_SECONDS = 5, 3


def free_port() -> int:
    for _ in range(1000):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port := secrets.choice(_PORTS)))
            return port
    raise UsageError("No port on 127.0.0.1 is free for the server.")


class Server:
    def __init__(self, supervisor: Child[Launch, Started | Ended], log: Path) -> None:
        self._supervisor, self._log = supervisor, log
        self._ended: Ended | None = None
        self.pid: int | None = None

    def failure(self, seconds: float = 0) -> str | None:
        """Why the server has ended, or None if it still runs after that long."""
        try:
            while not self._ended and (message := self._supervisor.receive(seconds)):
                if isinstance(message, Started):
                    self.pid = message.pid
                else:
                    self._ended = message
        except EOFError:
            return "The process that supervised the server was killed."
        return self._ended and why_it_ended(self._ended, self._log)

    def wait_until_ready(self, target: Target, ready: str | None, seconds: float) -> None:
        started = time.monotonic()
        while not _is_ready(target, ready):
            waited = time.monotonic() - started
            pause = min(max(waited / 20, _LEAST_POLL_SECONDS), _MOST_POLL_SECONDS)
            if cause := self.failure(pause):
                raise RunFailedError(cause)
            if waited > seconds:
                raise RunFailedError(
                    f"{TOO_SLOW} after {format_quantity(seconds, 'seconds')}. If it needs longer, "
                    f"set `start-timeout`.{last_words(self._log)}"
                )


@contextmanager
def running(launch: Launch, target: Target) -> Iterator[Server]:
    """When the block has ended, so has every process of the server."""
    _check_address_is_free(target)
    supervisor: Child[Launch, Started | Ended] = Child(f"{__package__}.supervisor")
    server = Server(supervisor, Path(launch.log))
    try:
        supervisor.send(launch)
        yield server
    finally:
        with interrupts.held():
            supervisor.close()
            if supervisor.process.wait() and server.pid:  # it was killed before it could clean up
                with suppress(OSError):
                    os.killpg(server.pid, signal.SIGKILL)


def _check_address_is_free(target: Target) -> None:
    """Otherwise every trial would measure that other server."""
    address, deadline = urlsplit(target.url), time.monotonic() + _RELEASE_SECONDS
    port = address.port or (443 if address.scheme == "https" else 80)
    while time.monotonic() < deadline:
        try:
            socket.create_connection((address.hostname, port), _REPLY_SECONDS).close()
        except OSError:
            return
        time.sleep(0.2)
    raise UsageError(
        f"A server already listens at {target.url}. Stop it, or use {{port}} in place of a fixed "
        "port. If it is left from the last trial, give the server a `stop:` command."
    )


def _is_ready(target: Target, ready: str | None) -> bool:
    is_elsewhere = ready and not ready.startswith("/")  # the server's key must not go there
    with (
        suppress(requests.RequestException),
        session_for(ready or "") if is_elsewhere else target.session() as session,
    ):

        def status(url: str) -> int:
            how = {"timeout": _REPLY_SECONDS, "allow_redirects": False, "stream": True}
            with session.get(url, **how) as response:  # type: ignore[arg-type]
                return response.status_code

        if ready:
            return status(ready if is_elsewhere else target.root_url + ready) < 300
        # SGLang lists its model before it is ready, and Ollama has no /health.
        urls = (f"{target.root_url}/health", target.api_url("/models"))
        return all(status(url) < HTTPStatus.INTERNAL_SERVER_ERROR for url in urls)
    return False
