"""Reads plain TCP sockets on Linux, with the time at which the kernel received their bytes.

That time is right even if this process is busy when the bytes arrive. A socket therefore need not
be read at once, and one wake-up can serve many sockets. Waking up is most of a token's CPU cost.
"""

import asyncio
import math
import select
import socket
import struct
import sys
import time
from collections.abc import Callable
from typing import Protocol

HAS_KERNEL_TIMES = sys.platform == "linux"

_SO_TIMESTAMPNS = 35  # the socket module has no name for it
_TIMESPEC = struct.Struct("ll")
_TIME_BYTES, _MOST_BYTES = 64, 1 << 16
_ROUND_SECONDS = 0.002
# The kernel keeps one time for all unread bytes, so a round must come between any two chunks.
_LEAST_DEFERRED_GAP_SECONDS = 3 * _ROUND_SECONDS
_LEAST_SOCKETS_TO_DEFER = 64  # with fewer, the rounds would be more wake-ups than they save
_READS_BETWEEN_SENDS, _MOST_SENDING_SECONDS = 16, 0.002
_CLOCKS_TOGETHER_SECONDS = 0.00002
_clock, _unpack_time = time.perf_counter, _TIMESPEC.unpack


class Listener(Protocol):
    def receive(self, data: bytes, arrived_at: float) -> None: ...

    def connection_lost(self, exc: Exception | None) -> None: ...


class Receiver:
    """Reads each socket as soon as it has bytes, or in the next round if it is deferred."""

    def __init__(self, send_due: Callable[[], None] = lambda: None) -> None:
        """`send_due` is called between reads, so that no request waits for many of them."""
        self._send_due = send_due
        self.loop = asyncio.get_running_loop()
        self.may_defer = True
        self._at_once, self._deferred = select.epoll(), select.epoll()
        self._readers: dict[int, Callable[[float], None]] = {}
        self._deferred_files: set[int] = set()
        self._round: asyncio.TimerHandle | None = None
        self.loop.add_reader(self._at_once.fileno(), self._read, self._at_once)

    async def connect(self, ip_address: str, port: int, listener: Listener) -> "StampedSocket":
        sock = socket.socket(socket.AF_INET6 if ":" in ip_address else socket.AF_INET)
        try:
            sock.setblocking(False)  # noqa: FBT003 - it takes no keyword
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            await self.loop.sock_connect(sock, (ip_address, port))
            self._at_once.register(sock, select.EPOLLIN)
        except BaseException:
            sock.close()
            raise
        stamped = StampedSocket(sock, self, listener)
        self._readers[sock.fileno()] = stamped.read
        return stamped

    def defer(self, file: int, *, is_wanted: bool) -> None:
        is_wanted &= self.may_defer and len(self._readers) >= _LEAST_SOCKETS_TO_DEFER
        if is_wanted and file not in self._deferred_files:
            self._deferred_files.add(file)
            self._at_once.unregister(file)
            self._deferred.register(file, select.EPOLLIN)
            self._round = self._round or self.loop.call_later(_ROUND_SECONDS, self._read_round)
        elif not is_wanted and file in self._deferred_files:
            self._deferred_files.remove(file)
            self._deferred.unregister(file)
            self._at_once.register(file, select.EPOLLIN)

    def remove(self, file: int) -> None:
        if self._readers.pop(file, None):
            (self._deferred if file in self._deferred_files else self._at_once).unregister(file)
            self._deferred_files.discard(file)

    def close(self) -> None:
        if self._round:
            self._round.cancel()
        self._readers.clear()
        self.loop.remove_reader(self._at_once.fileno())
        self._at_once.close()
        self._deferred.close()

    def _read_round(self) -> None:
        self._round = None
        if self._deferred_files:
            self._round = self.loop.call_later(_ROUND_SECONDS, self._read_round)
            self._read(self._deferred)

    def _read(self, sockets: "select.epoll") -> None:
        readers, offset = self._readers, _clock_offset()
        ready, sending_seconds = sockets.poll(0), 0.0
        for start in range(0, len(ready), _READS_BETWEEN_SENDS):
            for file, _ in ready[start : start + _READS_BETWEEN_SENDS]:
                if read := readers.get(file):  # reading one socket can close another
                    read(offset)
            if sending_seconds < _MOST_SENDING_SECONDS:
                before = _clock()
                self._send_due()
                sending_seconds += _clock() - before


class StampedSocket:
    """It has the methods of an asyncio transport that a connection uses."""

    def __init__(self, sock: socket.socket, receiver: Receiver, listener: Listener) -> None:
        self._socket, self._file = sock, sock.fileno()
        self._receiver, self._listener = receiver, listener
        self._unsent = bytearray()
        self._latest_at = _clock()  # the next bytes cannot have arrived before this
        self._is_stamped = False

    def read(self, clock_offset: float) -> None:
        try:
            data, notes, _, _ = self._socket.recvmsg(_MOST_BYTES, _TIME_BYTES)
        except BlockingIOError:
            return
        except OSError as error:
            self._lose(error)
            return
        if not data:
            self._lose(None)
            return
        arrived_at = now = _clock()
        if notes:
            seconds, nanoseconds = _unpack_time(notes[0][2])
            arrived_at = seconds + clock_offset + nanoseconds * 1e-9
            if arrived_at < self._latest_at:  # after packet loss, or if the date was set meanwhile
                is_rounding = self._latest_at - arrived_at < _CLOCKS_TOGETHER_SECONDS
                arrived_at = self._latest_at if is_rounding else now
            elif arrived_at > now:
                arrived_at = now
        self._is_stamped, self._latest_at = arrived_at != now, arrived_at
        self._listener.receive(data, arrived_at)

    def expect_gaps(self, seconds: float) -> None:
        """Says how far apart the next chunks are. With 0, they are read as soon as they arrive."""
        is_wanted = self._is_stamped and seconds >= _LEAST_DEFERRED_GAP_SECONDS
        self._receiver.defer(self._file, is_wanted=is_wanted)

    def stop_deferring(self) -> None:
        """For all sockets of the load."""
        self._receiver.may_defer = False

    def write(self, data: bytes) -> None:
        self._latest_at = _clock()
        if self._unsent:
            self._unsent += data
        elif (sent := self._send(data)) < len(data):
            self._unsent += memoryview(data)[sent:]
            self._receiver.loop.add_writer(self._file, self._write_rest)

    def abort(self) -> None:
        if self._unsent:
            self._unsent.clear()
            self._receiver.loop.remove_writer(self._file)
        self._receiver.remove(self._file)
        self._socket.close()

    def _write_rest(self) -> None:
        del self._unsent[: self._send(self._unsent)]
        if not self._unsent:
            self._receiver.loop.remove_writer(self._file)

    def _send(self, data: bytes | bytearray) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:  # reading finds the end of the connection, and any reply before it
            return len(data)

    def _lose(self, error: OSError | None) -> None:
        self.abort()
        self._listener.connection_lost(error)


def _clock_offset() -> float:
    """From the kernel's time stamps, which are dates, to the clock of all other times."""
    least_seconds, offset = math.inf, 0.0
    for _ in range(5):  # the process may be paused between two readings
        before, date, after = _clock(), time.time(), _clock()
        if after - before < least_seconds:
            least_seconds, offset = after - before, after - date
        if least_seconds < _CLOCKS_TOGETHER_SECONDS:
            break
    return offset
