"""What a model's file says about its size in memory, and how much of it each token reads."""

import math
from typing import Any

from bench_runner.workloads.ollama.api import Listed, Shown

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
    """Some models have one for each layer."""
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
    return round(_number(shown, "block_count") * kv_heads * widths * _KV_VALUE_BYTES)


def _read_share(shown: Shown) -> float | None:
    """Only the chosen experts are read, one row of an embedding that is not tied, and no vision."""
    sizes = {tensor.name: math.prod(tensor.shape) for tensor in shown.tensors or ()}
    experts = _number(shown, "expert_count")
    chosen = _number(shown, "expert_used_count") / experts if experts else 1

    def share(name: str) -> float:
        is_lookup = name == "token_embd.weight" and "output.weight" in sizes
        return (
            0 if is_lookup or name.startswith(("v.", "mm.")) else chosen if "_exps" in name else 1
        )

    total = sum(sizes.values())
    return (
        round(sum(size * share(name) for name, size in sizes.items()) / total, 4) if total else None
    )
