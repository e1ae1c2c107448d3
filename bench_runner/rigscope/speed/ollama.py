"""A model's shape from what Ollama says about it."""

import math
from typing import Any

import msgspec

from rigscope.servers.ollama.api import Listed, Shown
from rigscope.speed.formats import tensor_bits
from rigscope.speed.shape import Shape
from rigscope.speed.tensors import Tensor, attention_of, has_experts, shape_of_tensors


def shape_of_ollama(listed: Listed, shown: Shown) -> Shape | None:
    """None if Ollama lists no tensors, or does not say how many experts a token uses."""
    shape = shape_of_tensors(shown.model_info or {}, _tensors(shown))
    if shape is None or shown.details.format != "safetensors" or not listed.size:
        return shape
    # The listed types of packed tensors do not give their exact sizes, but the total is known.
    scale = listed.size / shape.weight_bytes
    return msgspec.structs.replace(
        shape,
        weight_bytes=listed.size,
        shared_bytes=shape.shared_bytes * scale,
        expert_bytes=shape.expert_bytes * scale,
        is_estimated=True,
    )


def model_facts_of(listed: Listed, shown: Shown) -> dict[str, Any]:
    """The entries of an Ollama run's `params` that describe the model."""
    shape = shape_of_ollama(listed, shown)
    attention = attention_of(shown.model_info or {})
    facts = {
        "digest": listed.digest,
        "size_bytes": listed.size,
        "parameter_count": shown.info("general.parameter_count"),
        "quantization": shown.details.quantization_level,
        "longest_context": shown.info("{architecture}.context_length"),
        "kv_bytes_per_token": round(sum(layers.kv_bytes for layers in attention)),
        "read_share": round(shape.read_share, 4) if shape else None,
        "has_experts": _has_experts(shown),
        "model_shape": msgspec.json.decode(msgspec.json.encode(shape)),
    }
    return {name: value for name, value in facts.items() if value}


def _has_experts(shown: Shown) -> bool:
    architecture = str(shown.info("general.architecture")).lower()
    return has_experts(_tensors(shown)) or "moe" in architecture


def _tensors(shown: Shown) -> list[Tensor]:
    return [
        Tensor(tensor.name, count := math.prod(tensor.shape), count * tensor_bits(tensor.type) / 8)
        for tensor in shown.tensors or ()
    ]
