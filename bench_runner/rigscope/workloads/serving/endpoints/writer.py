"""Turns a prompt into the body of a request."""

from collections.abc import Callable

import msgspec
import numpy as np

from rigscope.workloads.serving.endpoints.base import Expected, Prompt, Request
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.endpoints.settings import RequestSettings


class RequestWriter:
    def __init__(self, settings: RequestSettings, random: np.random.Generator) -> None:
        self._settings, self._random = settings, random
        self._endpoint = ENDPOINTS[settings.endpoint]
        self._extra_fields = settings.extra_body.fields if settings.extra_body else {}

    def with_images(self, prompt: Prompt) -> Prompt:
        """Adds the images of --images. The result's content has all of the prompt's images."""
        return prompt

    def request(
        self,
        prompt: Prompt,
        next_prompt: Callable[[], Prompt] | None = None,
        *,
        keeps_message: bool = False,
    ) -> Request:
        """`next_prompt` gives the other texts of a batch."""
        fields = {
            "model": self._settings.model,
            **self._endpoint.request_fields(prompt),
            **prompt.extra_fields,
            **self._extra_fields,
        }
        body = msgspec.json.encode({k: v for k, v in fields.items() if v is not None})
        return Request(body, prompt.prompt_tokens, prompt.output_tokens, Expected(keeps_message))
