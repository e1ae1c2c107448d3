"""The settings of one Ollama run."""

import hashlib
from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings

DEFAULT_PROMPT_TOKENS = 512

_MOST_TOKENS = 1 << 21


class OllamaSettings(Settings, frozen=True, kw_only=True):
    model: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Option(
            "The models to measure. Default: every local one that can generate.",
            "MODEL",
            sweep=True,
            positional=True,
        ),
    ] = None
    url: Annotated[
        str | None, Option("The server. Default: OLLAMA_HOST, else 127.0.0.1:11434", "URL")
    ] = None
    prompt_tokens: Annotated[
        Annotated[int, Meta(ge=16, le=_MOST_TOKENS)] | None,
        Option(
            f"Length of the made-up prompts. Default: {DEFAULT_PROMPT_TOKENS}",
            "N",
            case_key="prompt",
            sweep=True,
        ),
    ] = None
    output_tokens: Annotated[
        int,
        Meta(ge=2, le=_MOST_TOKENS),
        Option("Tokens to generate; with --prompt, at most.", "N", case_key="output", sweep=True),
    ] = 128
    prompt: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Option("Your own prompt, in place of the made-up ones.", "TEXT"),
    ] = None
    num_ctx: Annotated[
        Annotated[int, Meta(ge=32, le=2 * _MOST_TOKENS)] | None,
        Option(
            "Context length. Default: 4096, doubled until the case fits.", "N", also="--context"
        ),
    ] = None
    repeats: Annotated[
        int, Meta(ge=1, le=10_000), Option("Valid samples to take after the warm-up.", "N")
    ] = 5
    timeout: Annotated[
        float, Meta(gt=0, le=86_400), Option("Seconds that one request may take.", "S")
    ] = 300.0

    def load(self) -> dict[str, Any]:
        if self.prompt is None:
            return super().load()
        digest = hashlib.sha256(self.prompt.encode()).hexdigest()[:8]
        return {"max_output": self.output_tokens, "text": digest}
