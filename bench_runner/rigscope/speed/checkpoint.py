"""A model's shape from a Hugging Face config.json."""

from collections.abc import Mapping
from typing import Any

from rigscope.servers.configs.quantization import described_format
from rigscope.speed.formats import checkpoint_bits, dtype_bits
from rigscope.speed.shape import Attention, Shape, merged
from rigscope.speed.tensors import FULL_ATTENTION_EVERY, KV_VALUE_BYTES, MOST_LAYERS

# These have two matrices in a feed-forward layer. Newer models have a third one, the gate.
_UNGATED = {
    *("gpt2", "gpt_neox", "gptj", "opt", "bloom", "falcon", "phi", "starcoder2", "gpt_bigcode"),
    *("nemotron", "apertus", "arcee"),
}
# These leave `tie_word_embeddings` out, because it is their default.
_TIED = ("gemma", "gpt2", "gpt_bigcode", "cohere", "starcoder2", "opt", "bloom", "falcon")
# Keys of architectures whose layers the formulas below do not describe.
_UNSUPPORTED_KEYS = (
    *("hybrid_override_pattern", "block_configs", "mamba_d_state", "state_size", "conv_L_cache"),
    *("hidden_size_per_layer_input", "attn_type_list", "linear_attn_config"),
)
_EXPERT_COUNT = "num_local_experts num_experts n_routed_experts moe_num_experts"


class _Config:
    def __init__(self, config: Mapping[str, Any]) -> None:
        text = config.get("text_config")
        self.values = {**config, **(text if isinstance(text, dict) else {})}
        self.kind = str(self.values.get("model_type")).removesuffix("_text")
        self.width = self.number("hidden_size n_embd d_model")
        self.layers = self.number("num_hidden_layers n_layer num_layers")
        self.heads = self.number("num_attention_heads n_head")
        self.kv_heads = self.number("num_key_value_heads num_kv_heads") or self.heads
        if self.values.get("multi_query") and not self.values.get("new_decoder_architecture"):
            self.kv_heads = 1
        self.vocabulary = self.number("vocab_size")

    def number(self, names: str) -> int:
        """The first of these keys that has a count, or 0."""
        found = (self.values.get(name) for name in names.split())
        return next((value for value in found if isinstance(value, int) and 0 < value < 2**32), 0)

    def layer_type(self, layer: int) -> str:
        if isinstance(types := self.values.get("layer_types"), list) and layer < len(types):
            return str(types[layer])
        if (layer + 1) % (self.number("full_attention_interval") or 1):
            return "linear_attention"
        if self.values.get("use_sliding_window") is False:
            return "full_attention"
        every = self.number("sliding_window_pattern") or FULL_ATTENTION_EVERY.get(self.kind)
        return "full_attention" if every and (layer + 1) % every == 0 else "sliding_attention"

    def has_experts(self, layer: int) -> bool:
        every = self.number("decoder_sparse_step interleave_moe_layer_step") or 1
        dense = self.values.get("mlp_only_layers")
        return (
            self.number(_EXPERT_COUNT) > 1
            and layer >= self.number("first_k_dense_replace")
            and (layer + 1) % every == 0
            and not (isinstance(dense, list) and layer in dense)
        )


def shape_of_config(values: Mapping[str, Any], served: Mapping[str, Any]) -> Shape:
    """`served` has the server's `dtype` and `quantization`. ValueError says what is missing."""
    config = _Config(values)
    _check(config)
    mixers = [_mixer(config, layer) for layer in range(config.layers)]
    forwards = [_feed_forward(config, layer) for layer in range(config.layers)]
    shared = sum(size for size, _ in mixers) + sum(size for size, _ in forwards)
    experts = sum(size for _, size in forwards)
    ratio = _active_expert_ratio(config) if experts else 1
    table = config.vocabulary * config.width
    is_tied = config.values.get("tie_word_embeddings", config.kind.startswith(_TIED))
    # vLLM and SGLang serve a float32 checkpoint with 16 bits, unless they are told otherwise.
    plain_bits = dtype_bits(served.get("dtype"))
    bits = _layer_bits(config, served) or plain_bits
    shared_bits = plain_bits if config.kind == "gpt_oss" else bits  # only its experts are quantised
    shared_bytes = (shared * shared_bits + table * plain_bits) / 8
    return Shape(
        weight_bytes=shared_bytes + (experts * bits + (0 if is_tied else table * plain_bits)) / 8,
        shared_bytes=shared_bytes,
        expert_bytes=experts * bits / 8,
        active_expert_ratio=ratio,
        active_parameters=shared + table + ratio * experts,
        output_parameters=table,
        attention=merged([attention for _, attention in mixers]),
        kv_heads=1 if config.number("kv_lora_rank") else config.kv_heads,
        layers=config.layers,
    )


def _check(config: _Config) -> None:
    if any(config.values.get(key) for key in _UNSUPPORTED_KEYS):
        raise ValueError(f"the layers of a {config.kind[:40]} model cannot be counted from it")
    for key, value in (
        ("hidden_size", config.width),
        ("num_hidden_layers", config.layers if config.layers <= MOST_LAYERS else 0),
        ("num_attention_heads", config.heads),
        ("vocab_size", config.vocabulary),
    ):
        if not value:
            raise ValueError(f"it has no valid {key}")


def _active_expert_ratio(config: _Config) -> float:
    used = config.number("num_experts_per_tok experts_per_token moe_topk moe_k top_k_experts")
    if not 0 < used <= config.number(_EXPERT_COUNT):
        raise ValueError("it has no valid num_experts_per_tok")
    return used / config.number(_EXPERT_COUNT)


def _layer_bits(config: _Config, served: Mapping[str, Any]) -> float | None:
    """None if the layers are not quantised."""
    section = config.values.get("quantization_config") or config.values.get("quantization")
    if isinstance(section, dict) and isinstance(bits := section.get("bits"), int) and bits > 0:
        group = section.get("group_size")
        return bits + (20 / group if isinstance(group, int) and group > 0 else 0)
    name = described_format(section) or served.get("quantization")
    if not (name or section):
        return None
    if not (found := checkpoint_bits(str(name))):
        raise ValueError(f"the size of its quantisation ({str(name or 'unnamed')[:40]}) is unknown")
    return found


def _mixer(config: _Config, layer: int) -> tuple[float, Attention]:
    """The parameters and the cache of a layer's attention."""
    kind = config.layer_type(layer)
    if kind == "linear_attention":
        keys = config.number("linear_num_key_heads") * config.number("linear_key_head_dim")
        values = config.number("linear_num_value_heads") * config.number("linear_value_head_dim")
        return config.width * (2 * keys + 3 * values), Attention(0)
    if config.number("kv_lora_rank"):
        return _latent_attention(config)
    head = config.number("head_dim") or config.width / config.heads
    is_gated = config.number("linear_num_value_heads")  # Qwen's hybrids gate the attention's output
    parameters = config.width * head * ((3 if is_gated else 2) * config.heads + 2 * config.kv_heads)
    window = 0 if kind == "full_attention" else config.number("sliding_window attention_chunk_size")
    kv_bytes = 2 * config.kv_heads * head * KV_VALUE_BYTES
    return parameters, Attention(kv_bytes, 4 * config.heads * head, window or None)


def _latent_attention(config: _Config) -> tuple[float, Attention]:
    """MLA caches one compressed vector for all heads."""
    rank, rope = config.number("kv_lora_rank"), config.number("qk_rope_head_dim")
    key, value = config.number("qk_nope_head_dim"), config.number("v_head_dim")
    queries, query_rank = config.heads * (key + rope), config.number("q_lora_rank")
    parameters = query_rank * (config.width + queries) if query_rank else config.width * queries
    parameters += config.width * (rank + rope) + rank * config.heads * (key + value)
    parameters += config.heads * value * config.width
    flops = 2 * config.heads * (key + rope + value)
    return parameters, Attention((rank + rope) * KV_VALUE_BYTES, flops)


def _feed_forward(config: _Config, layer: int) -> tuple[float, float]:
    """The parameters that every token uses, and those of the routed experts."""
    per_unit = config.width * (2 if config.kind in _UNGATED else 3)
    if not config.has_experts(layer):
        units = config.number("intermediate_size_mlp intermediate_size n_inner ffn_dim")
        return per_unit * (units or 4 * config.width), 0
    count = config.number(_EXPERT_COUNT)
    units = config.number("moe_intermediate_size intermediate_size")
    always = 1 if config.kind == "llama4" else config.number("n_shared_experts num_shared_experts")
    shared_units = config.number("shared_expert_intermediate_size") or always * units
    return per_unit * shared_units + config.width * count, per_unit * units * count
