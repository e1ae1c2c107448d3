"""Parses one streamed reply from its bytes and their arrival times, for any server's format."""

import json
import re
from array import array
from collections.abc import Iterable
from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Piece

_MOST_EVENT_BYTES = 16 << 20
_MOST_OTHER_BYTES = 16_384
_BAD_ENDINGS = {"abort", "error"}
# Text that is rarely more than one token: a short word, any other byte, or a repeated space.
_FRAGMENT = re.compile(rb"[A-Za-z]{1,8}|[^ \t]|[ \t](?=[ \t]{2})")


class _Struct(msgspec.Struct, gc=False):
    pass


class Delta(_Struct):
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: Any = None


class _Choice(_Struct):
    text: str | None = None
    delta: Delta | None = None
    finish_reason: str | None = None


class _Details(_Struct):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Usage(_Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Event(_Struct):
    choices: list[_Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    message: Any = None  # without choices, this is how older vLLM and SGLang report an error


_decode = msgspec.json.Decoder(_Event).decode


class Stream:
    def __init__(self, *, keeps_text: bool = False) -> None:
        self.chunk_times = array("d")  # of each chunk that held output
        self.finished_at: float | None = None  # of the chunk with the finish reason
        self.usage: Usage | None = None
        self.finish_reason: str | None = None
        self.is_done = False
        self.error: str | None = None
        self.texts: list[str] | None = [] if keeps_text else None
        # With `texts`: the chunks that held more than the answer's text, by their index.
        self.mixed_chunks: dict[int, Delta] = {}
        self.other = b""  # the start of any text outside events, such as an HTTP error's body
        # The amount of text, which is used to check the server's token count.
        self.words = self.fragments = self.first_words = 0
        self.blank_chunks = 0  # after the first output
        self.has_reasoning = False
        self._uncounted: list[str] = []
        self._now = 0.0
        self._partial_line = self._partial_data = b""
        self._is_error_event = False

    def read(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, float):
                self._now = piece
                continue
            lines = (self._partial_line + piece).splitlines(keepends=True)
            self._partial_line = lines.pop() if lines and lines[-1][-1] not in b"\r\n" else b""
            for line in lines:
                if line.startswith(b"data:"):
                    self._read_data(line[5:])
                elif len(line) > 2:
                    self._read_other(line)
            if len(self._partial_line) + len(self._partial_data) > _MOST_EVENT_BYTES:
                self.error = self.error or "an event is over 16 MiB"
                self._partial_line = self._partial_data = b""
        if self._uncounted:
            self._count_text()

    def _count_text(self) -> None:
        texts, self._uncounted = self._uncounted, []
        if self.texts is not None:
            self.texts += texts
        if len(texts) == len(self.chunk_times):
            self.first_words = len(texts[0].split())
        data = " ".join(texts).encode(errors="replace")
        self.words += len(data.split())
        self.fragments += len(_FRAGMENT.findall(data))

    def close(self, *, is_whole: bool) -> None:
        """Reads a last line that has no line end, unless the connection failed."""
        if is_whole:
            self.read([b"\n"])
            if self._partial_data:
                self.error = (
                    self.error or f"an event is not understood: {_excerpt(self._partial_data)}"
                )

    def _read_data(self, data: bytes) -> None:
        """Reads an event as soon as it is valid JSON, since some servers send no blank line."""
        if self._is_error_event:
            self.error, self._is_error_event = self.error or error_message(data), False
            return
        try:
            event = _decode(self._partial_data + data)
        except (ValueError, RecursionError):
            if (unusual := self._read_unusual_data(data)) is None:
                return
            event = unusual
        self._partial_data = b""
        if event.error or (event.message and event.choices is None):
            self.error = self.error or _message_in(event.error or event.message)
        if event.usage and event.usage.completion_tokens:  # Ollama sends zeros until the end
            self.usage = event.usage
        if event.choices:
            self._read_choice(event.choices[0])

    def _read_choice(self, choice: _Choice) -> None:
        text = choice.text
        if delta := choice.delta:
            text = delta.content
            reasoning = delta.reasoning_content or delta.reasoning
            if reasoning or delta.tool_calls or (text and not isinstance(text, str)):
                self.has_reasoning |= bool(reasoning)
                text = _text_of(delta) or " "
                if self.texts is not None:
                    self.mixed_chunks[len(self.chunk_times)] = delta
        if text:
            self.chunk_times.append(self._now)
            self._uncounted.append(text)
        elif self.chunk_times and not choice.finish_reason:
            self.blank_chunks += 1
        if reason := choice.finish_reason:
            self.finish_reason, self.finished_at = reason, self._now
            if reason in _BAD_ENDINGS:
                self.error = self.error or f"the server ended the reply with {reason!r}"

    def _read_unusual_data(self, data: bytes) -> _Event | None:
        if data.strip() == b"[DONE]":
            self.is_done = True
        elif data.strip():
            self._partial_data += data  # an event may continue on the next line
            try:  # a token can be half a character, which json accepts and msgspec does not
                return msgspec.convert(
                    json.loads(self._partial_data.decode(errors="replace")), _Event
                )
            except (ValueError, RecursionError):
                pass
        return None

    def _read_other(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"event":
            self._is_error_event = value.strip() == b"error"
        elif name == b"error":  # older versions of llama-server
            self.error = self.error or error_message(value)
        elif name == b"\xef\xbb\xbfdata":
            self._read_data(value)
        elif name not in {b"", b"id", b"retry"} and len(self.other) < _MOST_OTHER_BYTES:
            self.other += line[:_MOST_OTHER_BYTES]


def error_message(body: bytes) -> str:
    try:
        return _message_in(json.loads(body))
    except (ValueError, RecursionError):
        return _excerpt(body)


def _message_in(found: Any) -> str:
    while isinstance(found, dict) and (
        inner := found.get("error") or found.get("message") or found.get("detail")
    ):
        found = inner
    return _excerpt(str(found).encode(errors="replace"))


def _excerpt(data: bytes) -> str:
    return " ".join(data[:_MOST_OTHER_BYTES].decode(errors="replace").split()) or "no message"


def _text_of(delta: Delta) -> str:
    parts = [delta.reasoning_content or delta.reasoning, delta.content]
    for call in delta.tool_calls if isinstance(delta.tool_calls, list) else ():
        match call:
            case {"function": dict() as function}:
                parts += [function.get("name"), function.get("arguments")]
    return "".join(part for part in parts if isinstance(part, str))
