"""What each request asks for."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rigscope.workloads.prompts import WORDS
from rigscope.workloads.serving.inputs.dataset import Entry, read_dataset
from rigscope.workloads.serving.settings import (
    DEFAULT_OUTPUT_TOKENS,
    DEFAULT_PROMPT_TOKENS,
    ServingSettings,
)
from rigscope.workloads.serving.values import parse_body, parse_span

# Padded to one width, so that NumPy makes a long prompt without holding up the replies.
_WORDS = np.array([f" {word}".encode() for word in WORDS])
# Some servers ignore `ignore_eos`, and a story goes on for long.
_ENDING, _ENDING_TOKENS = b" Write a very long story with all these words", 9
_LEAST_WORDS = 8  # enough for no two prompts to be the same
_BLOCK_TOKENS = 512  # what one of a Mooncake trace's hash_ids stands for


class Ask(NamedTuple):
    body: bytes
    prompt_tokens: int | None  # the length aimed at, if the prompt is made up
    output_tokens: int


class Prompts:
    def __init__(self, settings: ServingSettings, seed: np.random.SeedSequence) -> None:
        self._settings, self._is_chat = settings, settings.endpoint == "chat"
        self._random = np.random.default_rng(seed)
        self._block_seed = int(self._random.integers(2**63))
        self._prompt = parse_span(settings.prompt_tokens or DEFAULT_PROMPT_TOKENS, "")
        self._output = parse_span(settings.output_tokens or DEFAULT_OUTPUT_TOKENS, "")
        self._prefix_words = settings.shared_prefix_tokens or 0
        self._prefix = _words(self._random, self._prefix_words)
        self._template_tokens, self._words_per_token = 0, 1.0
        self._extra = parse_body(settings.extra_body)

    def warmup(self) -> Iterator[Ask]:
        """Always made up: a data set's own prompts would then be in the server's cache."""
        while True:
            yield self._ask(Entry(b""))

    def measured(self) -> Iterator[Ask]:
        if not self._settings.dataset:
            return self.warmup()
        return map(self._ask, itertools.cycle(read_dataset(self._settings.dataset).entries))

    def learn(self, aimed_tokens: int, counted_tokens: int) -> None:
        """Takes the server's count of a first prompt, so that later ones have their length."""
        extra = counted_tokens - aimed_tokens
        if 0 <= extra <= max(128, aimed_tokens / 4):
            self._template_tokens = extra
        elif 1 < counted_tokens / aimed_tokens <= 4:  # a vocabulary that splits these words
            self._words_per_token = aimed_tokens / counted_tokens

    def _ask(self, entry: Entry) -> Ask:
        output = entry.output_tokens if self._settings.output_tokens is None else None
        output = output or int(self._random.integers(*self._output, endpoint=True))
        prompt, aimed = entry.prompt, None
        if not prompt:
            aimed = entry.prompt_tokens or int(self._random.integers(*self._prompt, endpoint=True))
            prompt = b'"%b"' % self._make_up(aimed, entry.block_ids).lstrip()
        if self._is_chat and prompt.startswith(b'"'):
            prompt = b'[{"role":"user","content":%b}]' % prompt
        fields: dict[str, Any] = (
            {
                "model": self._settings.model,
                "messages" if self._is_chat else "prompt": msgspec.Raw(prompt),
                "max_tokens": output,
                "stream": True,
                "stream_options": {"include_usage": True},
                # The model ends its replies to the user's prompts, unless a length is asked for.
                "ignore_eos": True if aimed or self._settings.output_tokens else None,
            }
            | entry.more
            | self._extra
        )
        body = msgspec.json.encode({k: v for k, v in fields.items() if v is not None})
        return Ask(body, aimed, output)

    def _make_up(self, tokens: int, block_ids: tuple[int, ...]) -> bytes:
        words = round((tokens - self._template_tokens) * self._words_per_token) - self._prefix_words
        words = max(words, min(tokens - self._prefix_words, _LEAST_WORDS))
        text = self._prefix
        for block_id in block_ids:
            count = min(words, _BLOCK_TOKENS)
            text += _words(np.random.default_rng([self._block_seed, block_id]), count)
            words -= count
        if words < _ENDING_TOKENS + _LEAST_WORDS:
            return text + _words(self._random, words)
        return text + _words(self._random, words - _ENDING_TOKENS) + _ENDING


def _words(random: np.random.Generator, count: int) -> bytes:
    return _WORDS[random.integers(len(_WORDS), size=count)].tobytes().replace(b"\0", b"")
