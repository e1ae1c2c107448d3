"""Gives each request a connection: an idle one if possible, or else a new one."""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from rigscope.workloads.serving.endpoints.base import Piece
from rigscope.workloads.serving.load.connection import (
    CLOSED_BY_SERVER,
    Connection,
    Exchange,
    connect_failure,
)
from rigscope.workloads.serving.load.receiver import HAS_KERNEL_TIMES, Receiver
from rigscope.workloads.serving.load.target import CONNECT_SECONDS, Target
from rigscope.workloads.serving.rows import Failure

_MOST_IDLE_SECONDS = 2.0  # many servers close an idle connection after 5 seconds
_CLOSING_SECONDS = 0.2  # how long a server may take to close a connection after a reply
_OPENED_AT_ONCE = 64
_clock = time.perf_counter


class Route(NamedTuple):
    """What is known about connections to a target."""

    target: Target
    ip_address: str  # the host name, if no connection could be made
    round_trip_seconds: float = 0.0
    reuses_connections: bool = True


def find_route(target: Target) -> Route:
    """Connects once before the load, so that no request waits for DNS or tries ::1 first."""
    host, started = target.address.host, time.monotonic()
    try:
        with socket.create_connection((host, target.address.port), CONNECT_SECONDS) as probe:
            return Route(target, probe.getpeername()[0], time.monotonic() - started)
    except OSError:
        return Route(target, host)


class Pool:
    def __init__(
        self,
        route: Route,
        on_pieces: Callable[[Exchange, list[Piece]], None],
        on_ended: Callable[[Exchange], None],
        send_due: Callable[[], None],
    ) -> None:
        self.route, self._target = route, route.target
        self._on_pieces, self._on_ended = on_pieces, on_ended
        is_stamped = HAS_KERNEL_TIMES and not route.target.tls
        self._receiver = Receiver(send_due) if is_stamped else None
        self._idle: list[Connection] = []
        self._connecting: set[asyncio.Task[None]] = set()
        self.in_flight: set[Exchange] = set()
        self.resent = 0
        self.refused_in_a_row = 0  # connections

    async def open_in_advance(self, count: int) -> None:
        """Then the first requests are sent together, as later requests are."""
        deadline = _clock() + _MOST_IDLE_SECONDS / 2
        while (missing := count - len(self._idle)) and _clock() < deadline:
            tasks = [
                asyncio.create_task(self._open()) for _ in range(min(missing, _OPENED_AT_ONCE))
            ]
            done, late = await asyncio.wait(tasks, timeout=deadline - _clock())
            for task in late:
                task.cancel()
            opened = [task.result() for task in done if not task.exception()]
            self._idle += opened
            if len(opened) < len(done):
                return  # the requests will get the same error, and report it

    def send(self, exchange: Exchange) -> None:
        self.in_flight.add(exchange)
        exchange.timer = asyncio.get_running_loop().call_later(
            self._target.timeout_seconds, self._time_out, exchange
        )
        while self._idle:
            connection = self._idle.pop()
            if connection.is_open and _clock() - connection.idle_since < _MOST_IDLE_SECONDS:
                connection.send(exchange)
                return
            connection.close()
        self._send_on_new_connection(exchange)

    def close(self) -> None:
        """Requests that are still in flight are dropped, and get no row."""
        abandoned, self.in_flight = self.in_flight, set()
        for handle in (*self._connecting, *(exchange.timer for exchange in abandoned)):
            if handle:
                handle.cancel()
        for connection in (*self._idle, *(exchange.connection for exchange in abandoned)):
            if connection:
                connection.close()
        if self._receiver:
            self._receiver.close()

    async def _open(self) -> Connection:
        target, connection = self._target, Connection(self._on_pieces, self._on_connection_free)
        if self._receiver:
            place = self.route.ip_address, target.address.port
            connection.connection_made(await self._receiver.connect(*place, connection))
            return connection
        await asyncio.get_running_loop().create_connection(
            lambda: connection,
            self.route.ip_address,
            target.address.port,
            ssl=target.tls,
            server_hostname=target.address.host if target.tls else None,
        )
        return connection

    def _send_on_new_connection(self, exchange: Exchange) -> None:
        async def connect() -> None:
            try:
                connection = await self._open()
            except OSError as error:
                if isinstance(error, ConnectionRefusedError):
                    self.refused_in_a_row += 1
                self._fail(exchange, connect_failure(error))
                return
            self.refused_in_a_row = 0
            if exchange in self.in_flight and connection.is_open:
                connection.send(exchange)
            else:
                connection.close()
                self._fail(exchange, CLOSED_BY_SERVER)

        task = asyncio.create_task(connect())
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    def _time_out(self, exchange: Exchange) -> None:
        failure = Failure(
            "timeout", f"not complete after {self._target.timeout_seconds:g} s (--timeout)"
        )
        if exchange.connection:
            exchange.connection.close(failure)
        else:
            self._fail(exchange, failure)

    def _fail(self, exchange: Exchange, failure: Failure) -> None:
        if exchange in self.in_flight:
            exchange.failure, exchange.ended_at = failure, _clock()
            self._finish(exchange)

    def _on_connection_free(self, connection: Connection, exchange: Exchange) -> None:
        if exchange not in self.in_flight:
            return
        has_no_reply = exchange.failure == CLOSED_BY_SERVER and not exchange.status
        seconds = exchange.ended_at - (exchange.sent_at or 0)
        is_immediate = seconds < _CLOSING_SECONDS + self.route.round_trip_seconds
        if has_no_reply and is_immediate and connection.replies:
            # The server closed this connection after the last reply, without notice. From now on
            # no connection is reused, so a request that the server really drops counts as failed.
            self.route = self.route._replace(reuses_connections=False)
            self.resent += 1
            self._send_on_new_connection(exchange)
            return
        if connection.is_open and self.route.reuses_connections:
            self._idle.append(connection)
        else:
            connection.close()
        self._finish(exchange)

    def _finish(self, exchange: Exchange) -> None:
        self.in_flight.remove(exchange)
        if exchange.timer:
            exchange.timer.cancel()
        exchange.timer, exchange.request = None, b""
        self._on_ended(exchange)
