"""Chooses the context length that a run asks Ollama for."""

from rigscope.servers.ollama.api import Shown
from rigscope.system.errors import RunFailedError
from rigscope.workloads.ollama.settings import OllamaSettings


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
    return settings.usual_context_tokens
