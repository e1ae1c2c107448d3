"""Chooses the context length that a run asks Ollama for."""

from rigscope.servers.ollama.api import Shown
from rigscope.system.errors import RunFailedError
from rigscope.workloads.ollama.settings import OllamaSettings

# Ollama's own default grows with the VRAM, which would make memory use differ between machines.
_BASE_CONTEXT_TOKENS = 4096


def choose_context_tokens(settings: OllamaSettings, shown: Shown) -> int:
    needed = (settings.prompt_tokens or 0) + settings.output_tokens
    longest = shown.info("{architecture}.context_length")
    if isinstance(longest, int) and needed > longest:
        raise RunFailedError(
            f"The case needs {needed} tokens; this model's context holds only {longest}."
        )
    if settings.num_ctx:
        if needed > settings.num_ctx:
            raise RunFailedError(f"The case needs {needed} tokens of context. Raise --num-ctx.")
        return settings.num_ctx
    # Leave room for a template, or a warm-up prompt that is too long. Assume 3 bytes per token.
    needed += 64 + len((settings.prompt or "").encode()) // 3
    context = _BASE_CONTEXT_TOKENS
    while context < needed:
        context *= 2
    return context
