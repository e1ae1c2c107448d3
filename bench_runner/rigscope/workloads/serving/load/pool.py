"""Finds each request a connection: an idle one, or else a new one."""

import asyncio
import time
from collections.abc import Callable

from rigscope.workloads.serving.endpoints.stream import Piece
from rigscope.workloads.serving.load.target import Target
from rigscope.workloads.serving.load.wire import Connection, Exchange, connect_failure

_MOST_IDLE_SECONDS = 2.0  # servers drop an idle connection after five
_CLOSING_SECONDS = 0.2  # for a server to close a connection that it has done with
_OPENED_AT_ONCE = 64
_clock = time.perf_counter


class Pool:
    def __init__(
        self,
        target: Target,
        hand_over: Callable[[Exchange, list[Piece]], None],
        finished: Callable[[Exchange], None],
    ) -> None:
        self._target, self._hand_over, self._finished = target, hand_over, finished
        self._idle: list[Connection] = []
        self._connecting: set[asyncio.Task[None]] = set()
        self.in_flight: set[Exchange] = set()
        self.resent = 0
        self.refused_in_a_row = 0  # connections

    async def open_ahead(self, count: int) -> None:
        """So that the first requests leave together, as later ones do."""
        deadline = _clock() + _MOST_IDLE_SECONDS / 2
        while (missing := count - len(self._idle)) and _clock() < deadline:
            tasks = [
                asyncio.create_task(self._open()) for _ in range(min(missing, _OPENED_AT_ONCE))
            ]
            done, late = await asyncio.wait(tasks, timeout=deadline - _clock())
            for task in late:
                task.cancel()
            self._idle += (opened := [task.result() for task in done if not task.exception()])
            if len(opened) < len(done):
                return  # the requests will meet that error too, and say so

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
        self._send_afresh(exchange)

    def close(self) -> None:
        """Abandons what is in flight."""
        abandoned, self.in_flight = self.in_flight, set()
        for handle in (*self._connecting, *(exchange.timer for exchange in abandoned)):
            if handle:
                handle.cancel()
        for connection in (*self._idle, *(exchange.connection for exchange in abandoned)):
            if connection:
                connection.close()

    async def _open(self) -> Connection:
        target = self._target
        _, connection = await asyncio.get_running_loop().create_connection(
            lambda: Connection(self._hand_over, self._on_end),
            target.address,
            target.port,
            ssl=target.tls,
            server_hostname=target.host if target.tls else None,
        )
        return connection

    def _send_afresh(self, exchange: Exchange) -> None:
        async def connect() -> None:
            try:
                connection = await self._open()
            except OSError as error:
                if isinstance(error, ConnectionRefusedError):
                    self.refused_in_a_row += 1
                self._give_up(exchange, ("connect", connect_failure(error)))
                return
            self.refused_in_a_row = 0
            if exchange in self.in_flight and connection.is_open:
                connection.send(exchange)
            else:
                connection.close()
                self._give_up(exchange, ("cut", "the server closed the connection"))

        task = asyncio.create_task(connect())
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    def _time_out(self, exchange: Exchange) -> None:
        broken = ("timeout", f"not complete after {self._target.timeout_seconds:g} s (--timeout)")
        if exchange.connection:
            exchange.connection.close(broken)
        else:
            self._give_up(exchange, broken)

    def _give_up(self, exchange: Exchange, broken: tuple[str, str]) -> None:
        if exchange in self.in_flight:
            exchange.broken, exchange.ended_at = broken, _clock()
            self._finish(exchange)

    def _on_end(self, connection: Connection, exchange: Exchange) -> None:
        if exchange not in self.in_flight:
            return
        is_unheard = exchange.broken and exchange.broken[0] == "cut" and not exchange.status
        is_prompt = (
            exchange.ended_at - (exchange.sent_at or 0)
            < _CLOSING_SECONDS + self._target.round_trip_seconds
        )
        if is_unheard and is_prompt and connection.replies:
            # It had closed this connection after the last reply, without saying so. From now on
            # none is used twice, so that a request which it really drops counts as failed.
            self._target.keeps_connections = False
            self.resent += 1
            self._send_afresh(exchange)
            return
        if connection.is_open and self._target.keeps_connections:
            self._idle.append(connection)
        else:
            connection.close()
        self._finish(exchange)

    def _finish(self, exchange: Exchange) -> None:
        self.in_flight.remove(exchange)
        if exchange.timer:
            exchange.timer.cancel()
        exchange.timer, exchange.request = None, b""
        self._finished(exchange)
