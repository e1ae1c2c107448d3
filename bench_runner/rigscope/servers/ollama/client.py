"""Talks to Ollama. It has no way to pull a model."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self, TypeVar

import msgspec
import requests

from rigscope.servers.http import cause_of, error_text, session_for
from rigscope.servers.ollama.api import Chunk, Listed, Listing, Reply, Shown, Version
from rigscope.system.errors import RunFailedError

_T = TypeVar("_T")
_CONNECT_SECONDS = 5.0
_QUICK_SECONDS = 30.0  # for requests that neither load nor generate


class OllamaError(RunFailedError):
    """A request failed as a whole."""


class BadRequestError(OllamaError):
    """Ollama answered 400."""


class Client:
    def __init__(
        self, url: str, timeout_seconds: float, session: requests.Session | None = None
    ) -> None:
        """`session` carries a key, headers and TLS settings, if the server needs any."""
        self.url = url
        self._timeout_seconds = timeout_seconds
        self._session = session or session_for(url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def version(self) -> str:
        return self._ask("version", Version).version

    def installed(self) -> list[Listed]:
        return self._ask("tags", Listing).models or []

    def loaded(self) -> list[Listed]:
        return self._ask("ps", Listing).models or []

    def show(self, model: str) -> Shown:
        shown = self._ask("show", Shown, {"model": model})
        # Only a verbose reply has lists, and it is large because the vocabulary is one of them.
        # It is needed for hybrid models, which list a head count for each layer, and for the
        # tensors of a model in safetensors.
        left_out = (key for key, value in (shown.model_info or {}).items() if value is None)
        lacks_tensors = shown.details.format == "safetensors" and not shown.tensors
        if lacks_tensors or any(".attention.head_count" in key for key in left_out):
            return self._ask("show", Shown, {"model": model, "verbose": True})
        return shown

    def ask_to_unload(self, model: str, seconds: float = _QUICK_SECONDS) -> None:
        """Returns at once, before the model is unloaded."""
        self._ask("generate", Chunk, {"model": model, "keep_alive": 0, "stream": False}, seconds)

    def generate(self, request: dict[str, Any]) -> Reply:
        """Streams one reply. The timeout is for the whole reply, even while tokens arrive."""
        started = time.perf_counter()
        with self._send("generate", request, self._timeout_seconds) as response:
            left_seconds = self._timeout_seconds - (time.perf_counter() - started)
            watchdog = threading.Timer(left_seconds, _close_connection, [response])
            watchdog.daemon = True
            try:
                watchdog.start()
                lines = response.iter_lines(chunk_size=_chunk_bytes(response), delimiter=b"\n")
                reply = read_stream(lines, lambda: time.perf_counter() - started)
            finally:
                watchdog.cancel()
        if reply.seconds >= self._timeout_seconds:
            raise self._timed_out()
        return reply

    def _ask(
        self,
        route: str,
        reply_type: type[_T],
        body: dict[str, Any] | None = None,
        seconds: float = _QUICK_SECONDS,
    ) -> _T:
        with self._send(route, body, seconds) as response:
            try:
                return msgspec.json.decode(response.content, type=reply_type)
            except (msgspec.DecodeError, UnicodeError, requests.RequestException):
                raise OllamaError(f"The reply to /api/{route} is not in Ollama's format.") from None

    def _send(self, route: str, body: dict[str, Any] | None, seconds: float) -> requests.Response:
        try:
            response = self._session.request(
                "POST" if body else "GET",
                f"{self.url}/api/{route}",
                json=body,
                stream=True,
                timeout=(_CONNECT_SECONDS, seconds),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            if isinstance(error, requests.ReadTimeout) and seconds == self._timeout_seconds:
                raise self._timed_out() from None
            raise OllamaError(f"Ollama does not answer ({cause_of(error)}).") from None
        if response.status_code != requests.codes.ok:
            with response:
                is_bad = response.status_code == requests.codes.bad_request
                raise (BadRequestError if is_bad else OllamaError)(error_text(response))
        return response

    def _timed_out(self) -> OllamaError:
        return OllamaError(
            f"A request timed out after {self._timeout_seconds:g} s. "
            "Raise --timeout, or ask for fewer tokens."
        )


def read_stream(lines: Iterable[bytes], elapsed_seconds: Callable[[], float]) -> Reply:
    """If the stream is cut or is not valid JSON, the reply's last chunk holds an error."""
    last, first_token_seconds = Chunk(), None
    try:
        for line in lines:
            if line.strip() and not (last.done or last.error):
                last = msgspec.json.decode(line, type=Chunk)
                if first_token_seconds is None and (last.response or last.thinking):
                    first_token_seconds = elapsed_seconds()
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        last = Chunk(error="a line of the reply is not Ollama's JSON")
    except requests.RequestException as error:
        last = Chunk(error=f"the connection was lost during the reply ({cause_of(error)})")
    return Reply(last, first_token_seconds, elapsed_seconds())


def _chunk_bytes(response: requests.Response) -> int | None:
    # Without chunks, as behind an HTTP/1.0 proxy, a larger read would hold back the first token.
    return None if response.raw.chunked else 1


def _close_connection(response: requests.Response) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # the reply has just ended
        response.raw.shutdown()
