"""What a model's file says about its size in memory, and how much of it each token reads."""

import math
import re
from typing import Any

from rigscope.servers.ollama.api import Listed, Shown, Tensor

_SCALE_BITS = 0.5
_KV_VALUE_BYTES = 2  # Ollama's default cache is float16


def model_facts_of(listed: Listed, shown: Shown) -> dict[str, Any]:
    facts = {
        "digest": listed.digest,
        "size_bytes": listed.size,
        "parameter_count": shown.info("general.parameter_count"),
        "quantization": shown.details.quantization_level,
        "longest_context": shown.info("{architecture}.context_length"),
        "kv_bytes_per_token": _kv_bytes_per_token(shown),
        "read_share": _read_share(shown),
    }
    return {name: value for name, value in facts.items() if value}


def _number(shown: Shown, name: str) -> float:
    """The value, or the mean for a model that has one value for each layer."""
    value = shown.info(f"{{architecture}}.{name}")
    values = [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, int)]
    return sum(values) / len(values) if values else 0


def _kv_bytes_per_token(shown: Shown) -> int:
    heads = _number(shown, "attention.head_count")
    usual_width = heads and _number(shown, "embedding_length") / heads
    widths = sum(
        _number(shown, f"attention.{part}_length") or usual_width for part in ("key", "value")
    )
    kv_heads = _number(shown, "attention.head_count_kv") or heads
    layers = _number(shown, "block_count")
    if not isinstance(shown.info("{architecture}.attention.head_count_kv"), list):
        layers /= _number(shown, "full_attention_interval") or 1  # other layers have no KV cache
    return round(layers * kv_heads * widths * _KV_VALUE_BYTES)


def _read_share(shown: Shown) -> float | None:
    """The share of the model's bytes that is read to generate one token.

    A token reads only the active experts and one row of an embedding table, and nothing of the
    vision and audio encoders.
    """
    sizes = {tensor.name: _bits(tensor) for tensor in shown.tensors or ()}
    experts = _number(shown, "expert_count")
    chosen = _number(shown, "expert_used_count") / experts if experts else 1
    unread: tuple[str, ...] = ("v.", "a.", "mm.", "per_layer_token_embd.")
    if "output.weight" in sizes:  # otherwise the embedding is also the output layer, and is read
        unread += ("token_embd.",)
    read = sum(
        size * (chosen if "_exps" in name else 1)
        for name, size in sizes.items()
        if not name.startswith(unread)
    )
    return round(read / total, 4) if (total := sum(sizes.values())) else None


def _bits(tensor: Tensor) -> float:
    """The name of a type gives its bits, as in BF16 or Q4_K. Quantised types also store scales."""
    width = int(match[0]) if (match := re.search(r"\d+", tensor.type)) else 16
    return math.prod(tensor.shape) * (width if width >= 16 else width + _SCALE_BITS)
