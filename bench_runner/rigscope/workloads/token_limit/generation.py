"""What a server did, beside what its device could have done. docs/limits.md has the formulas."""

from dataclasses import dataclass

import msgspec

from rigscope.speed.shape import Shape, Work
from rigscope.workloads.token_limit.device import Device
from rigscope_exporter.records.limit import Point, Roofline

_LEAST_PREFILL_TOKENS = 12


def resized(shape: Shape, weight_bytes: float | None) -> Shape:
    """A server may have quantised the model that a config.json describes."""
    scale = weight_bytes / shape.weight_bytes if weight_bytes else 1
    return msgspec.structs.replace(
        shape,
        weight_bytes=shape.weight_bytes * scale,
        shared_bytes=shape.shared_bytes * scale,
        expert_bytes=shape.expert_bytes * scale,
    )


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Means over the run's requests."""

    prompt_tokens: float
    output_tokens: float
    step_seconds: float  # of one decoding step, which gives each sequence of the batch a token
    batch: float = 1
    cached_ratio: float = 0  # of the prompt
    prefill_seconds: float | None = None  # of one prompt, if it had the device to itself
    # The share of the headline speed's time that is decoding. None if that speed omits prefill.
    decode_share: float | None = None

    @property
    def context_tokens(self) -> float:
        return self.prompt_tokens + self.output_tokens / 2

    @property
    def prefill_token_seconds(self) -> float | None:
        """None if the prompt is so short that its time is mostly that of starting a request."""
        tokens = self.prompt_tokens * (1 - self.cached_ratio)
        if not self.prefill_seconds or tokens < _LEAST_PREFILL_TOKENS:
            return None
        return self.prefill_seconds / tokens

    @property
    def prefill_share(self) -> float:
        return 0 if self.decode_share is None else 1 - self.decode_share

    def overall_gain(self, decode_gain: float, prefill_gain: float = 1) -> float:
        """Amdahl's law."""
        return 1 / ((1 - self.prefill_share) / decode_gain + self.prefill_share / prefill_gain)


@dataclass(frozen=True)
class Generation:
    timing: Timing
    shape: Shape
    device: Device
    flops_per_second: float | None  # the device's peak in the model's precision
    replicas: int = 1  # of the model, which share the batch

    def decode(self, batch_factor: float = 1, context_factor: float = 1) -> Work:
        batch = max(1, self.timing.batch * batch_factor / self.replicas)
        return self.shape.decode(self.timing.context_tokens * context_factor, batch)

    @property
    def prefill(self) -> Work:
        whole = self.shape.prefill(self.timing.prompt_tokens)
        new_ratio = max(1 - self.timing.cached_ratio, 1 / self.timing.prompt_tokens)
        return Work(whole.bytes, whole.flops * new_ratio)

    def least_seconds(self, work: Work) -> float:
        return work.least_seconds(self.device.ceiling.bytes_per_second, self.flops_per_second)

    @property
    def bytes_per_second(self) -> float:
        return self.decode().bytes / self.timing.step_seconds

    @property
    def unchecked_bandwidth_ratio(self) -> float:
        return self.bytes_per_second / self.device.ceiling.bytes_per_second

    @property
    def bandwidth_ratio(self) -> float:
        return min(self.unchecked_bandwidth_ratio, 1)

    @property
    def flops_ratio(self) -> float | None:
        peak = self.flops_per_second
        return self.decode().flops / self.timing.step_seconds / peak if peak else None

    @property
    def prefill_flops_ratio(self) -> float | None:
        peak, seconds = self.flops_per_second, self.timing.prefill_seconds
        return self.prefill.flops / seconds / peak if peak and seconds else None

    @property
    def kv_share(self) -> float:
        """The KV cache's share of the bytes that a step reads. The rest is weights."""
        return 1 - self.decode(context_factor=0).bytes / self.decode().bytes

    @property
    def bits_per_weight(self) -> float:
        return 8 * self.shape.weights_read_bytes(1) / self.shape.active_parameters

    @property
    def ceiling_tokens_per_second(self) -> float:
        timing = self.timing
        seconds = self.least_seconds(self.decode()) / timing.batch
        if timing.decode_share is not None and self.flops_per_second:
            # Only its arithmetic counts, because a prompt can share a step's reading of weights.
            prefill_seconds = self.prefill.flops / self.flops_per_second / self.replicas
            seconds += prefill_seconds / timing.output_tokens
        return 1 / seconds

    def roofline(self) -> Roofline | None:
        if not self.flops_per_second:
            return None
        count, timing, ceiling = self.shape.tensor_parallel, self.timing, self.device.ceiling
        decode, prefill = self.decode(), self.prefill
        points = [
            Point("decode", decode.flops / decode.bytes, count * decode.flops / timing.step_seconds)
        ]
        if timing.prefill_seconds and (self.prefill_flops_ratio or 0) <= 1:
            speed = count * prefill.flops / timing.prefill_seconds
            points.append(Point("prefill", prefill.flops / prefill.bytes, speed))
        peaks = (count * ceiling.bytes_per_second, count * self.flops_per_second)
        return Roofline(ceiling.source, *peaks, points)
