"""The settings of one Ollama run."""

import hashlib
from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.cost import PricePerHour, PricePerKwh
from rigscope.run.settings import Option, Settings
from rigscope.servers.capacity import ollama_threads
from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.api import Shown
from rigscope.workloads.ollama.options import Choice, parse_choice

DEFAULT_PROMPT_TOKENS = 512

_MOST_TOKENS = 1 << 21
# Ollama's own default grows with the VRAM, which would make memory use differ between machines.
_BASE_CONTEXT_TOKENS = 4096


def _url(text: str) -> str | None:
    return server_url(text, strict=True) if text else None


class OllamaSettings(Settings, frozen=True, kw_only=True):
    model: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Option(
            "The models to measure. Default: every local model that can generate text.",
            "MODEL",
            sweep=True,
            positional=True,
        ),
    ] = None
    url: Annotated[
        str | None,
        Option("Ollama's address. Default: OLLAMA_HOST, or 127.0.0.1:11434", "URL", parse=_url),
    ] = None
    prompt_tokens: Annotated[
        Annotated[int, Meta(ge=16, le=_MOST_TOKENS)] | None,
        Option(
            f"Tokens in each random prompt. Default: {DEFAULT_PROMPT_TOKENS}",
            "N",
            case_key="prompt",
            sweep=True,
        ),
    ] = None
    output_tokens: Annotated[
        int,
        Meta(ge=2, le=_MOST_TOKENS),
        Option(
            "Tokens to generate. With --prompt, this is the maximum.",
            "N",
            case_key="output",
            sweep=True,
        ),
    ] = 128
    prompt: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Option("Your own prompt, to use instead of random prompts.", "TEXT"),
    ] = None
    num_ctx: Annotated[
        Annotated[int, Meta(ge=32, le=2 * _MOST_TOKENS)] | None,
        Option(
            "Context length. Default: 4096, doubled until the case fits.",
            "N",
            sweep=True,
            also="--context",
        ),
    ] = None
    option: Annotated[
        tuple[Choice, ...],
        Option(
            "An option of Ollama's. With several values, as in num_thread=1,2,4, each makes a run.",
            "NAME=VALUES",
            parse=parse_choice,
        ),
    ] = ()
    model_config: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Option("The model's config.json or GGUF, if Ollama does not report its layers.", "FILE"),
    ] = None
    repeats: Annotated[
        int, Meta(ge=1, le=10_000), Option("Valid samples to take after the warm-up.", "N")
    ] = 5
    timeout: Annotated[
        float, Meta(gt=0, le=86_400), Option("Seconds that one request may take.", "S")
    ] = 300.0
    price_per_hour: PricePerHour = None
    price_per_kwh: PricePerKwh = None

    @property
    def usual_context_tokens(self) -> int:
        """With room for a template, or a warm-up prompt that is too long, at 3 bytes a token."""
        needed = (self.prompt_tokens or 0) + self.output_tokens
        needed += 64 + len((self.prompt or "").encode()) // 3
        context = _BASE_CONTEXT_TOKENS
        while context < needed:
            context *= 2
        return context

    @property
    def options(self) -> dict[str, Any]:
        """The plan has left each option one value."""
        return {name: values[0] for name, values in self.option}

    def threads(self, shown: Shown) -> int | None:
        """None if the choice is left to Ollama."""
        return max(0, self.options.get("num_thread", ollama_threads(shown) or 0)) or None

    def request_options(self) -> dict[str, Any]:
        options = {k: [v] if k == "stop" else v for k, v in self.options.items()}
        return options | {"num_ctx": self.num_ctx or self.usual_context_tokens}

    def params(self) -> dict[str, Any]:
        params = {name: value for name, value in super().params().items() if name != "option"}
        return params | ({"options": self.options} if self.option else {})

    def load(self) -> dict[str, Any]:
        own = {k: str(v).lower() if isinstance(v, bool) else v for k, v in self.options.items()}
        if self.num_ctx not in {None, self.usual_context_tokens}:  # or it is the usual experiment
            own["num_ctx"] = self.num_ctx
        if self.prompt is None:
            return own | super().load()
        digest = hashlib.sha256(self.prompt.encode()).hexdigest()[:8]
        return own | {"max_output": self.output_tokens, "text": digest}
