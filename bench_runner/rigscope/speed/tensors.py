"""A model's shape from GGUF metadata and a list of tensors, as in a file or in Ollama's reply."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rigscope.speed.shape import Attention, Shape, merged

KV_VALUE_BYTES = 2  # the default cache of llama.cpp, Ollama, vLLM and SGLang has 16 bits
MOST_LAYERS = 4096
# Where the metadata gives only the window: every nth layer attends to the whole context.
FULL_ATTENTION_EVERY = {
    "gemma2": 2,
    "gemma3": 6,
    "gemma3n": 5,
    "gptoss": 2,
    "gpt-oss": 2,
    "cohere2": 4,
    "olmo3": 4,
}

# The patterns cover the names of GGUF and those of safetensors.
_NOT_FOR_TEXT = re.compile(r"^(v|a|mm|mtp)\.|vision|visual|audio_|multi_modal|\.nextn\.")
_LOOKED_UP = re.compile(r"per_layer_token_embd|embed_tokens_per_layer|position_embd")
_EMBEDDING = re.compile(r"^token_embd\.|embed_tokens\.")
_OUTPUT = re.compile(r"^output\.weight|lm_head\.")
_EXPERT = re.compile(r"_exps|\.experts\.|\.switch_mlp\.|\.ffn_(gate|up|down)\.\d")


class Tensor(NamedTuple):
    name: str
    parameters: float
    bytes: float


class _Metadata:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self.architecture = str(values.get("general.architecture"))

    def get(self, name: str) -> Any:
        return self._values.get(f"{self.architecture}.{name}")

    def number(self, name: str, layer: int = 0) -> int:
        """Some models have one value for each layer. A missing value is 0."""
        value = self.get(name)
        if isinstance(value, list):
            value = value[layer] if layer < len(value) else 0
        return value if isinstance(value, int) and value > 0 else 0


def has_experts(tensors: Sequence[Tensor]) -> bool:
    return any(_EXPERT.search(tensor.name) for tensor in tensors)


def shape_of_tensors(metadata: Mapping[str, Any], tensors: Sequence[Tensor]) -> Shape | None:
    """None without tensors, or if the metadata does not say how many experts a token uses."""
    facts = _Metadata(metadata)
    count, used = facts.number("expert_count"), facts.number("expert_used_count")
    read = [t for t in tensors if not (_NOT_FOR_TEXT.search(t.name) or _LOOKED_UP.search(t.name))]
    if output := [t for t in read if _OUTPUT.search(t.name)]:
        read = [t for t in read if not _EMBEDDING.search(t.name)]
    else:  # the embedding is also the output layer, so all of it is read
        output = [t for t in read if _EMBEDDING.search(t.name)]
    experts = [t for t in read if _EXPERT.search(t.name)]
    shared = [t for t in read if not _EXPERT.search(t.name)]
    if not any(t.bytes for t in read) or (experts and not 0 < used <= count):
        return None
    ratio = used / count if experts else 1
    is_latent = facts.number("attention.kv_lora_rank")
    return Shape(
        weight_bytes=sum(t.bytes for t in tensors),
        shared_bytes=sum(t.bytes for t in shared),
        expert_bytes=sum(t.bytes for t in experts),
        active_expert_ratio=ratio,
        active_parameters=_parameters(shared) + ratio * _parameters(experts),
        output_parameters=_parameters(output),
        attention=attention_of(metadata),
        kv_heads=1 if is_latent else facts.number("attention.head_count_kv") or None,
        layers=facts.number("block_count") or None,
    )


def _parameters(tensors: Sequence[Tensor]) -> float:
    return sum(tensor.parameters for tensor in tensors)


def attention_of(metadata: Mapping[str, Any]) -> tuple[Attention, ...]:
    facts = _Metadata(metadata)
    layers = min(facts.number("block_count"), MOST_LAYERS) - facts.number("nextn_predict_layers")
    return merged([_attention_of_layer(facts, layer) for layer in range(layers)])


def _attention_of_layer(facts: _Metadata, layer: int) -> Attention:
    heads = facts.number("attention.head_count", layer)
    kv_heads = facts.number("attention.head_count_kv", layer)
    if not isinstance(facts.get("attention.head_count_kv"), list):
        is_recurrent = (layer + 1) % (facts.number("full_attention_interval") or 1)
        kv_heads = 0 if is_recurrent else kv_heads or heads
    if not (heads and kv_heads):
        return Attention(0)
    window = _window_of_layer(facts, layer)
    width = sum(
        _head_width(facts, part, window) or facts.number("embedding_length") / heads
        for part in ("key", "value")
    )
    cached = kv_heads * width
    if (rank := facts.number("attention.kv_lora_rank")) and kv_heads == 1:
        cached = rank + facts.number("rope.dimension_count")  # MLA: keys and values are one vector
    return Attention(cached * KV_VALUE_BYTES, 2 * heads * width, window)


def _head_width(facts: _Metadata, part: str, window: int | None) -> int:
    if window and (width := facts.number(f"attention.{part}_length_swa")):
        return width
    return facts.number(f"attention.{part}_length")


def _window_of_layer(facts: _Metadata, layer: int) -> int | None:
    pattern = facts.get("attention.sliding_window_pattern")
    if isinstance(pattern, list):
        slides = bool(facts.number("attention.sliding_window_pattern", layer))
    else:
        every = facts.number("attention.sliding_window_pattern")
        slides = bool((layer + 1) % (every or FULL_ATTENTION_EVERY.get(facts.architecture, 1)))
    return (facts.number("attention.sliding_window") or None) if slides else None
