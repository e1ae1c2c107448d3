"""Parses one streamed reply from its bytes and their arrival times, for any server's format."""

import json
from array import array
from collections.abc import Iterable
from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Piece
from rigscope.workloads.serving.endpoints.text_amount import TextAmount

_MOST_EVENT_BYTES = 16 << 20
_MOST_OTHER_BYTES = 16_384
_BAD_ENDINGS = {"abort", "error"}
_NEWLINE = ord("\n")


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
        self.amount = TextAmount()
        self.blank_chunks = 0  # after the first output
        self.has_reasoning = False
        self._uncounted: list[str] = []
        self._now = 0.0
        self._partial_line = self._partial_data = b""
        self._is_error_event = False

    def read(self, pieces: Iterable[Piece]) -> None:
        """Nearly every piece is one whole event with only text, so that case makes no call."""
        now, times, texts = self._now, self.chunk_times, self._uncounted
        is_between_events = self._is_between_events()
        for piece in pieces:
            if isinstance(piece, float):
                now = piece
                continue
            event = None
            if is_between_events and piece[:5] == b"data:" and piece[-1] == _NEWLINE:
                try:  # noqa: SIM105 - `suppress` would cost three calls
                    event = _decode(piece[5:])
                except (ValueError, RecursionError):
                    pass
            if event is None:
                self._now = now
                self._read_lines(piece)
                is_between_events = self._is_between_events()
                continue
            if event.choices and not (event.usage or event.error):
                choice = event.choices[0]
                delta = choice.delta
                text = delta.content if delta else choice.text
                is_mixed = delta and (
                    delta.reasoning_content or delta.reasoning or delta.tool_calls
                )
                if text and type(text) is str and not (is_mixed or choice.finish_reason):
                    times.append(now)
                    texts.append(text)
                    continue
            self._now = now
            self._read_event(event)
        self._now = now
        self._count_text()

    def _is_between_events(self) -> bool:
        return not (self._partial_line or self._partial_data or self._is_error_event)

    def _read_lines(self, piece: bytes) -> None:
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

    def _count_text(self) -> None:
        if texts := self._uncounted:
            self._uncounted = []
            self.amount.add(texts)
            if self.texts is not None:
                self.texts += texts

    def close(self, *, is_whole: bool) -> None:
        """Reads a last line that has no line end, unless the connection failed."""
        if is_whole and not self._is_between_events():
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
        self._read_event(event)

    def _read_event(self, event: _Event) -> None:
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
