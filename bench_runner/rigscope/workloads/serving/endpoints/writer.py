"""Turns a prompt into the body of a request."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from rigscope.workloads.prompts import random_words
from rigscope.workloads.serving.endpoints.base import Expected, Prompt, Request
from rigscope.workloads.serving.endpoints.chat import messages_with_images
from rigscope.workloads.serving.endpoints.images import ImageMaker
from rigscope.workloads.serving.endpoints.output_check import output_rules
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.endpoints.settings import DEFAULT_IMAGE_SIZE, RequestSettings

NextPrompt = Callable[[], Prompt | None]

_QUERY_WORDS = 12
_LEAST_TOKENS_PER_WORD = 0.9  # a tokenizer may join a few words, such as a row of dashes


class RequestWriter:
    def __init__(self, settings: RequestSettings, random: np.random.Generator) -> None:
        self._settings, self._random = settings, random
        self._endpoint = ENDPOINTS[settings.endpoint]
        self._extra_fields = settings.extra_body.fields if settings.extra_body else {}
        self._rules = output_rules(self._extra_fields)
        self._images = None
        if settings.images:
            self._images = ImageMaker(settings.image_size or DEFAULT_IMAGE_SIZE, random)

    def with_images(self, prompt: Prompt) -> Prompt:
        """Puts the prompt's own images, and those of --images, into its content."""
        images = list(prompt.images)
        if self._images:
            images += [self._images.data_url() for _ in range(self._settings.images or 0)]
        if not images:
            return prompt
        # The server's count includes the images, so it says nothing about the length of the text.
        content = messages_with_images(prompt.content, images)
        return prompt._replace(content=content, images=(), prompt_tokens=None)

    def request(
        self, prompt: Prompt, next_prompt: NextPrompt | None = None, *, keeps_message: bool = False
    ) -> Request:
        """`next_prompt` gives the other texts of a batch, and None when it has no more."""
        if not self._settings.generates_tokens:
            return self._batch_request(self._batch(prompt, next_prompt))
        rules = self._rules
        if prompt.extra_fields:
            rules = output_rules({**prompt.extra_fields, **self._extra_fields})
        if rules:  # a model that may not stop would write on after the end of its call or JSON
            prompt = prompt._replace(forces_length=False)
        body = msgspec.json.encode(self._fields(prompt))
        expected = Expected(keeps_message, output_rules=rules)
        return Request(body, prompt.prompt_tokens, prompt.output_tokens, expected)

    def _fields(self, prompt: Prompt) -> dict[str, Any]:
        own = self._endpoint.request_fields(prompt)
        for name in self._settings.refused_fields or ():
            value = own.pop(name, None)
            if name == "max_tokens":
                own["max_completion_tokens"] = value
        fields = {"model": self._settings.model, **own, **prompt.extra_fields, **self._extra_fields}
        return {name: value for name, value in fields.items() if value is not None}

    def _batch(self, first: Prompt, next_prompt: NextPrompt | None) -> Prompt:
        if self._endpoint.takes_query and first.inputs:
            return first
        prompts = [first]
        if next_prompt:
            prompts += itertools.islice(
                iter(next_prompt, None), self._settings.prompts_per_request - 1
            )
        texts = tuple(text for prompt in prompts for text in prompt.inputs or [prompt.content])
        lengths = [prompt.prompt_tokens or 0 for prompt in prompts]
        query = b""
        if self._endpoint.takes_query:
            query = b'"%b"' % random_words(self._random, _QUERY_WORDS).lstrip()
        tokens = sum(lengths) if all(lengths) else None
        return first._replace(content=query, inputs=texts, prompt_tokens=tokens)

    def _batch_request(self, batch: Prompt) -> Request:
        fields = self._fields(batch)
        expected = _expected_items(batch.inputs, fields, self._settings.input_limit_tokens)
        return Request(msgspec.json.encode(fields), batch.prompt_tokens, 0, expected)


def _expected_items(
    texts: tuple[bytes, ...], fields: Mapping[str, Any], limit_tokens: int | None
) -> Expected:
    results = len(texts)
    if isinstance(top := fields.get("top_n"), int) and top > 0:
        results = min(results, top)
    cut_at_tokens = math.inf
    if limit_tokens:
        # A server counts only the whole batch. The longest text's share is taken from its bytes.
        sizes = [len(text) for text in texts]
        cut_at_tokens = limit_tokens * sum(sizes) / max(sizes)
    words = len(b" ".join(texts).split())
    return Expected(
        inputs=len(texts),
        results=results,
        least_prompt_tokens=int(_LEAST_TOKENS_PER_WORD * words),
        cut_at_tokens=cut_at_tokens,
    )
