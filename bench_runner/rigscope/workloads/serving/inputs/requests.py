"""Builds the requests of a run, from generated prompts or from a data set."""

import itertools
from collections.abc import Iterator

import msgspec
import numpy as np

from rigscope.workloads.prompts import PromptLength, random_words
from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt, Request
from rigscope.workloads.serving.inputs.dataset import Entry, read_dataset
from rigscope.workloads.serving.settings import (
    DEFAULT_OUTPUT_TOKENS,
    DEFAULT_PROMPT_TOKENS,
    ServingSettings,
)
from rigscope.workloads.serving.values import TokenRange

# Some servers ignore `ignore_eos`, so the prompt asks for a long reply.
_ENDING, _ENDING_TOKENS = b" Write a very long story with all these words", 9
_LEAST_WORDS = 8  # enough to make every prompt different
_BLOCK_TOKENS = 512  # each of a Mooncake trace's hash_ids stands for this many


class RequestSource:
    def __init__(
        self, settings: ServingSettings, endpoint: Endpoint, seed: np.random.SeedSequence
    ) -> None:
        self._settings, self._endpoint = settings, endpoint
        self._random = np.random.default_rng(seed)
        self._block_seed = int(self._random.integers(2**63))
        self._prefix_words = settings.shared_prefix_tokens or 0
        self._prefix = random_words(self._random, self._prefix_words)
        self._extra_fields = settings.extra_body.fields if settings.extra_body else {}
        self.prompt_length = PromptLength(has_template=True)

    def warmup(self) -> Iterator[Request]:
        """Always generated prompts, so that the warm-up puts none of a data set in the cache."""
        return map(self._request, itertools.repeat(Entry(b"")))

    def measured(self) -> Iterator[Request]:
        if not self._settings.dataset:
            return self.warmup()
        return map(self._request, itertools.cycle(read_dataset(self._settings.dataset).entries))

    def _request(self, entry: Entry) -> Request:
        settings = self._settings
        output_tokens = None if settings.output_tokens else entry.output_tokens
        output_tokens = output_tokens or self._draw(settings.output_tokens or DEFAULT_OUTPUT_TOKENS)
        content, prompt_tokens = entry.prompt, None
        if not content:
            lengths = settings.prompt_tokens or DEFAULT_PROMPT_TOKENS
            prompt_tokens = entry.prompt_tokens or self._draw(lengths)
            content = b'"%b"' % self._generate(prompt_tokens, entry.block_ids).lstrip()
        # The model may end its reply to a user's own prompt, unless a length was asked for.
        prompt = Prompt(content, output_tokens, bool(prompt_tokens or settings.output_tokens))
        fields = {
            "model": settings.model,
            **self._endpoint.request_fields(prompt),
            **entry.extra_fields,
            **self._extra_fields,
        }
        body = msgspec.json.encode({k: v for k, v in fields.items() if v is not None})
        return Request(body, prompt_tokens, output_tokens)

    def _draw(self, lengths: TokenRange) -> int:
        return int(self._random.integers(lengths.least, lengths.most, endpoint=True))

    def _generate(self, tokens: int, block_ids: tuple[int, ...]) -> bytes:
        words = self.prompt_length.words_for(tokens) - self._prefix_words
        words = max(words, min(tokens - self._prefix_words, _LEAST_WORDS))
        text = self._prefix
        for block_id in block_ids:
            count = min(words, _BLOCK_TOKENS)
            text += random_words(np.random.default_rng([self._block_seed, block_id]), count)
            words -= count
        if words < _ENDING_TOKENS + _LEAST_WORDS:
            return text + random_words(self._random, words)
        return text + random_words(self._random, words - _ENDING_TOKENS) + _ENDING
