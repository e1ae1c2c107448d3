"""A model's shape, and the bytes and FLOPs that prefill and decoding need."""

from typing import NamedTuple

import msgspec


class Work(NamedTuple):
    """What one device must at least read and calculate."""

    bytes: float
    flops: float

    def least_seconds(self, bytes_per_second: float, flops_per_second: float | None) -> float:
        """The roofline: the slower of reading and calculating."""
        calculating = self.flops / flops_per_second if flops_per_second else 0
        return max(self.bytes / bytes_per_second, calculating)


class Attention(msgspec.Struct, frozen=True, omit_defaults=True):
    """Layers that attend to the same tokens. The figures are their sum, for one cached token."""

    kv_bytes: float
    flops: float = 0
    window_tokens: int | None = None

    def seen_tokens(self, context_tokens: float) -> float:
        return min(context_tokens, self.window_tokens or context_tokens)


class Shape(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    weight_bytes: float  # everything that is stored
    shared_bytes: float  # read in every step: not the experts, nor tables that are looked up
    expert_bytes: float = 0  # all routed experts
    active_expert_ratio: float = 1  # the share of the experts that one token uses
    active_parameters: float  # multiplied for one token, including the output layer
    output_parameters: float = 0  # prefill needs the output layer only for the last token
    attention: tuple[Attention, ...] = ()  # empty if the KV cache is unknown
    kv_heads: int | None = None  # tensor parallelism cannot split the KV cache any further
    layers: int | None = None
    tensor_parallel: int = 1
    is_estimated: bool = False  # made from totals only, so it may be off by a fifth

    @property
    def kv_bytes_per_token(self) -> float:
        """For a context that is shorter than any sliding window."""
        return sum(layers.kv_bytes for layers in self.attention)

    @property
    def read_share(self) -> float:
        """The share of the stored bytes that one token reads."""
        return self.weights_read_bytes(1) / self.weight_bytes

    def kv_bytes(self, context_tokens: float) -> float:
        """The KV cache of one sequence."""
        return sum(part.kv_bytes * part.seen_tokens(context_tokens) for part in self.attention)

    def weights_read_bytes(self, tokens: float) -> float:
        """For one step of so many tokens. Each token is assumed to choose its experts at random."""
        unused: float = (1 - self.active_expert_ratio) ** max(tokens, 1)
        return self.shared_bytes + self.expert_bytes * (1 - unused)

    def decode(self, context_tokens: float, batch: float = 1) -> Work:
        """One step, which gives each of `batch` sequences one token."""
        attending = sum(part.flops * part.seen_tokens(context_tokens) for part in self.attention)
        return self._for_one_device(
            self.weights_read_bytes(batch),
            batch * self.kv_bytes(context_tokens),
            batch * (2 * self.active_parameters + attending),
        )

    def prefill(self, prompt_tokens: float) -> Work:
        """A whole prompt, none of which is cached."""
        flops = 2 * (self.active_parameters - self.output_parameters) * prompt_tokens
        flops += 2 * self.output_parameters
        for part in self.attention:
            seen = part.seen_tokens(prompt_tokens)
            flops += part.flops * seen * (prompt_tokens - seen / 2)
        return self._for_one_device(
            self.weights_read_bytes(prompt_tokens), self.kv_bytes(prompt_tokens), flops
        )

    def _for_one_device(self, weight_bytes: float, kv_bytes: float, flops: float) -> Work:
        ranks = self.tensor_parallel
        kv_parts = min(ranks, self.kv_heads or ranks)
        return Work(weight_bytes / ranks + kv_bytes / kv_parts, flops / ranks)


def estimated_shape(weight_bytes: float, parameters: float, active: float | None = None) -> Shape:
    """From totals alone. The KV cache is unknown, and all parameters count as multiplied."""
    ratio = min((active or parameters) / parameters, 1)
    return Shape(
        weight_bytes=weight_bytes,
        shared_bytes=weight_bytes if ratio == 1 else 0,
        expert_bytes=0 if ratio == 1 else weight_bytes,
        active_expert_ratio=ratio,
        active_parameters=parameters * ratio,
        is_estimated=True,
    )


def merged(layers: list[Attention]) -> tuple[Attention, ...]:
    """Adds up the layers that have the same window."""
    windows = dict.fromkeys(layer.window_tokens for layer in layers if layer.kv_bytes)
    return tuple(
        Attention(
            sum(layer.kv_bytes for layer in layers if layer.window_tokens == window),
            sum(layer.flops for layer in layers if layer.window_tokens == window),
            window,
        )
        for window in windows
    )
