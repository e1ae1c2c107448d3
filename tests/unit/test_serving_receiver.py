"""Connections that are read with the kernel's time stamps."""

import asyncio
import socket
import struct
import time
from contextlib import ExitStack, asynccontextmanager

import pytest
import uvloop

from rigscope.workloads.serving.endpoints.generation import TokenReply
from rigscope.workloads.serving.load.connection import CLOSED_BY_SERVER, Connection, Exchange
from rigscope.workloads.serving.load.receiver import HAS_KERNEL_TIMES, Receiver
from tests.rig.fake_openai import event

pytestmark = pytest.mark.skipif(not HAS_KERNEL_TIMES, reason="needs Linux")

HEAD, TOKEN = b"HTTP/1.1 200 OK\r\n\r\n", event({"choices": [{"text": "a"}]})


@asynccontextmanager
async def exchange_with_server(request=b"?", tokens=1, idle_connections=0):
    """A request that has been sent, the server's socket, and the receiver."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        receiver = Receiver()
        stack.callback(receiver.close)
        for _ in range(1 + idle_connections):
            connection = Connection(lambda own, pieces: own.reply.read(pieces), lambda *_: None)
            connection.connection_made(await receiver.connect(*listener.getsockname(), connection))
            server = stack.enter_context(listener.accept()[0])
            stack.callback(connection.close)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        exchange = Exchange(0, 0, request, None, tokens, TokenReply(None))
        connection.send(exchange)
        yield exchange, server, receiver


async def ended(exchange):
    async with asyncio.timeout(30):
        while not exchange.ended_at:  # noqa: ASYNC110 - there is no event to wait for
            await asyncio.sleep(0.001)


async def stream(exchange, server, tokens):
    """Returns the times before and after each token was written."""
    server.recv(9)
    server.send(HEAD)
    written = []
    for _ in range(tokens):
        for _ in range(3):  # several turns of the loop, however busy the machine is
            await asyncio.sleep(0.002)
        before = time.perf_counter()
        server.send(TOKEN)
        written.append((before, time.perf_counter()))
    await asyncio.sleep(0.005)
    server.close()
    await ended(exchange)
    return written


@pytest.mark.parametrize(("tokens", "keeps_deferring"), [(40, True), (20, False)])
def test_among_many_streams_each_token_has_the_time_of_its_arrival(tokens, keeps_deferring):
    async def run():
        async with exchange_with_server(tokens=40, idle_connections=70) as (own, server, receiver):
            return own, await stream(own, server, tokens), receiver.may_defer

    exchange, written, may_defer = uvloop.run(run())

    times = zip(written, exchange.reply.chunk_times, strict=True)
    errors = sorted(max(before - at, at - after) for (before, after), at in times)
    assert errors[tokens * 3 // 4] < 0.00005  # a busy kernel may deliver a few later
    assert may_defer == keeps_deferring


def test_a_request_larger_than_the_sockets_buffer_arrives_whole():
    request = b"".join(b"%8d" % number * 1000 for number in range(2000))

    async def run():
        async with exchange_with_server(request) as (_, server, _):
            with server.makefile("rb") as file:
                return await asyncio.to_thread(file.read, len(request))

    assert uvloop.run(run()) == request


@pytest.mark.parametrize(("is_reset", "failure"), [(False, None), (True, CLOSED_BY_SERVER)])
def test_a_reset_is_not_the_end_of_a_reply(is_reset, failure):
    async def run():
        async with exchange_with_server() as (exchange, server, _):
            server.recv(9)
            server.send(HEAD + TOKEN)
            server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))
            server.close()
            await ended(exchange)
            return exchange

    assert uvloop.run(run()).failure == failure


@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_a_change_of_the_date_does_not_change_a_time(monkeypatch, seconds):
    date = time.time
    monkeypatch.setattr(time, "time", lambda: date() + seconds)

    async def run():
        async with exchange_with_server() as (exchange, server, _):
            return exchange, await stream(exchange, server, 1)

    exchange, [(before, _)] = uvloop.run(run())

    assert before <= exchange.reply.chunk_times[0] <= exchange.ended_at
