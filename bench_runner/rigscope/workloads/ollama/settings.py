"""The settings of one Ollama run."""

import hashlib
from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.cost import PricePerHour, PricePerKwh
from rigscope.run.settings import Option, Settings
from rigscope.servers.ollama.address import server_url

DEFAULT_PROMPT_TOKENS = 512

_MOST_TOKENS = 1 << 21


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
            "Context length. Default: 4096, doubled until the case fits.", "N", also="--context"
        ),
    ] = None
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

    def load(self) -> dict[str, Any]:
        if self.prompt is None:
            return super().load()
        digest = hashlib.sha256(self.prompt.encode()).hexdigest()[:8]
        return {"max_output": self.output_tokens, "text": digest}
