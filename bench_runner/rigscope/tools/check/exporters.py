"""Asks exporters about their nodes' health, all at once and within a time limit."""

import threading
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from rigscope.servers import environment
from rigscope.servers.exporters import exporter_url
from rigscope.servers.urls import parse_url
from rigscope_exporter import DEFAULT_ADDRESS
from rigscope_exporter.common.addresses import join_host_port
from rigscope_exporter.common.limits import raise_file_limit
from rigscope_exporter.config.options import Config
from rigscope_exporter.health.verdict import Health, Problem

_AT_ONCE = 128
_DEFAULT_PORT = int(DEFAULT_ADDRESS.rpartition(":")[2])

T = TypeVar("T")


class NoAnswer(NamedTuple):
    reason: str
    is_absent: bool = False  # nothing listens at that address


class Cleared(msgspec.Struct):
    cleared: list[Problem]


class Call(Generic[T]):
    """A request in a thread that never delays the end of the program."""

    def __init__(self, request: Callable[[], T | NoAnswer], timeout_seconds: float) -> None:
        self._answer: T | NoAnswer = NoAnswer(f"no answer within {timeout_seconds:g} s")
        self._deadline = time.monotonic() + timeout_seconds
        self._thread = threading.Thread(target=self._run, args=[request], daemon=True)
        self._thread.start()

    def answer(self) -> T | NoAnswer:
        self._thread.join(max(0.0, self._deadline - time.monotonic()))
        return self._answer

    def _run(self, request: Callable[[], T | NoAnswer]) -> None:
        self._answer = request()


class Exporters(NamedTuple):
    push_address: str | None  # as typed; it alone gets RIGSCOPE_TOKEN
    token_variable: str | None
    timeout_seconds: float

    def health(self, url: str) -> Call[Health]:
        return self._call("GET", url, "health", Health)

    def clear(self, url: str, code: str) -> Call[Cleared]:
        return self._call("DELETE", url, f"health/{code}", Cleared)

    def _call(self, method: str, url: str, path: str, reply_type: type[T]) -> Call[T]:
        push_url = environment.push_url(self.push_address)
        token = environment.token_for(url, push_url, self.token_variable)
        return Call(lambda: _request(method, url, path, token, reply_type), self.timeout_seconds)


def ask_all(urls: Sequence[str], ask: Callable[[str], Call[T]]) -> dict[str, T | NoAnswer]:
    import rigscope.servers.http  # noqa: F401, PLC0415 - before any time limit starts

    raise_file_limit(len(urls) + 2 * _AT_ONCE)  # a request that timed out keeps its socket
    answers: dict[str, T | NoAnswer] = {}
    for start in range(0, len(urls), _AT_ONCE):
        calls = {url: ask(url) for url in urls[start : start + _AT_ONCE]}
        answers |= {url: call.answer() for url, call in calls.items()}
    return answers


def node_urls(texts: Sequence[str]) -> list[str]:
    """A host name alone means that node's exporter on the default port."""
    urls = []
    for text in texts:
        exporter_url(text)  # refuses a password or a query
        url = parse_url(text, f"http://{DEFAULT_ADDRESS}", default_port=_DEFAULT_PORT)
        urls.append(exporter_url(url.origin + url.path))
    return list(dict.fromkeys(urls))


def own_url(config: Config) -> str:
    """The address at which an exporter with these settings would listen."""
    host, port = config.web_listen_address
    return exporter_url(f"http://{join_host_port(host or '127.0.0.1', port)}")


def _request(method: str, url: str, path: str, token: str, reply_type: type[Any]) -> Any:
    # Loaded here, so that it overlaps with the wait for the first readings.
    import requests  # noqa: PLC0415

    from rigscope.servers import http  # noqa: PLC0415

    try:
        # The token is sent only if the exporter asks for it.
        response = http.call_exporter(method, url, path, "")
        if response.status_code == HTTPStatus.UNAUTHORIZED and token:
            response = http.call_exporter(method, url, path, token)
        if response.status_code == HTTPStatus.NOT_FOUND and method == "GET":
            return NoAnswer("it has no health checks; it is an older exporter or another server")
        if response.status_code != HTTPStatus.OK:
            return NoAnswer(http.refusal_text(response, token).rstrip("."))
        return msgspec.json.decode(response.content, type=reply_type)
    except (requests.RequestException, OSError) as error:
        is_absent = isinstance(http.root_cause(error), ConnectionRefusedError)
        return NoAnswer(http.cause_of(error), is_absent)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return NoAnswer("the server there is not a rigscope exporter")
