"""The properties of a model that decide how much memory it needs, and how fast it runs."""

import math
import re
from typing import Any, NamedTuple

import msgspec

from rigscope.results.facts import model_name_of
from rigscope.results.views import Params, read_view
from rigscope.speed.shape import Attention, Shape
from rigscope.speed.sources import stored_shape
from rigscope_exporter.records.record import Record

USUAL_QUANT = "q4_k_m"
# Averages over a whole model, including the tensors that llama.cpp keeps at higher precision.
# fmt: off
BITS_PER_WEIGHT = {
    "q2_k": 3.2, "q3_k_s": 3.6, "q3_k_m": 4.0, "q3_k_l": 4.3, "iq4_xs": 4.5, "q4_0": 4.7,
    "q4_k_s": 4.7, "q4_k_m": 4.9, "q4_1": 5.1, "mxfp4": 4.6, "q5_0": 5.6, "q5_k_s": 5.6,
    "q5_k_m": 5.7, "q5_1": 6.0, "q6_k": 6.6, "q8_0": 8.5,
    "f16": 16, "fp16": 16, "bf16": 16, "f32": 32,
}
# fmt: on
QUANT_SHORT_NAMES = {
    "q2": "q2_k",
    "q3": "q3_k_m",
    "q4": "q4_k_m",
    "q5": "q5_k_m",
    "q6": "q6_k",
    "q8": "q8_0",
}
_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
# Llama 3 has 128 KiB a token at 8B and 320 KiB at 70B.
_KV_BYTES_AT_8B, _KV_GROWTH = 128 << 10, 0.42
_DENSE_READ_SHARE = 0.96  # the embedding table is only looked up
# Only the experts are MXFP4. The other weights, which every token reads, have 8 bits or more.
_ACTIVE_BITS_PER_WEIGHT = {"mxfp4": 5.7}


class Model(NamedTuple):
    name: str
    shape: Shape
    longest_context: int | None = None
    is_guessed: bool = False  # its sizes follow from its parameter count alone
    has_unknown_experts: bool = False  # so the bytes that a token reads are unknown

    @property
    def weight_bytes(self) -> float:
        return self.shape.weight_bytes

    def read_bytes(self, context_tokens: float) -> float:
        return self.shape.decode(context_tokens).bytes


class _Experts(msgspec.Struct):
    has_experts: bool = False


def parse_count(text: str) -> float:
    """8B or 135M. A bare small number is billions. 8x7B gives no total, so it is refused."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) ?([kmbt]?)", text.strip().lower())
    if not match or not 0 < (count := float(match[1]) * _MULTIPLES[match[2]]) < 1e15:
        raise ValueError("a total such as 8B or 135M (for 8x7B: --params 47B --active-params 13B)")
    return count * 1e9 if count < 1e4 else count


def from_parameter_count(
    name: str, parameters: float, quant: str, active_parameters: float | None = None
) -> Model:
    active = min(active_parameters or parameters, parameters)
    weight_bytes = parameters * BITS_PER_WEIGHT[quant] / 8
    read_bytes = weight_bytes * _DENSE_READ_SHARE
    if active < parameters:
        bits = _ACTIVE_BITS_PER_WEIGHT.get(quant, BITS_PER_WEIGHT[quant])
        read_bytes = min(read_bytes, active * bits / 8)
    attention = (Attention(_usual_kv_bytes(active)),)
    return Model(name, _shape(weight_bytes, read_bytes, active, attention), is_guessed=True)


def from_params(name: str, stored: dict[str, Any]) -> Model | None:
    """`stored` are the params of an Ollama run, or the same facts about an installed model."""
    params = read_view(stored, Params)
    count = params.parameter_count
    if not params.size_bytes:
        size = str(count or params.model_size or "")
        return _from_name_and_size(name, size, params.quantization or "")
    count = count or params.size_bytes * 8 / BITS_PER_WEIGHT[USUAL_QUANT]
    share = params.read_share or _active_parameters(name) / count
    attention = (Attention(params.kv_bytes_per_token or _usual_kv_bytes(count)),)
    exact = stored_shape(stored)
    return Model(
        name,
        _shape(
            params.size_bytes,
            params.size_bytes * min(share or 1, 1),
            count,
            exact.attention if exact and exact.attention else attention,
        ),
        int(params.longest_context) if params.longest_context else None,
        is_guessed=not params.kv_bytes_per_token,
        has_unknown_experts=read_view(stored, _Experts).has_experts and not share,
    )


def model_of(record: Record) -> Model | None:
    return from_params(model_name_of(record), record.params or {})


def _shape(
    weight_bytes: float, read_bytes: float, parameters: float, attention: tuple[Attention, ...]
) -> Shape:
    """For one sequence, the chosen experts are like any other weights that are read."""
    return Shape(
        weight_bytes=weight_bytes,
        shared_bytes=read_bytes,
        active_parameters=parameters,
        attention=attention,
    )


def _active_parameters(name: str) -> float:
    """From a name such as qwen3:30b-a3b. It is 0 if the name does not say."""
    match = re.search(r"-a(\d+\.?\d*)b\b", name.lower())
    return float(match[1]) * 1e9 if match else 0


def _from_name_and_size(name: str, size: str, quantization: str) -> Model | None:
    """From a size such as 7B or 4.7 GB, or else a name such as qwen3:30b-a3b-q8_0."""
    words = f"{quantization} {name}".lower()
    quant = next((known for known in BITS_PER_WEIGHT if known in words), USUAL_QUANT)
    if re.search(r"\dx\d+b", f"{name} {size}".lower()):
        return None  # the name of a mixture of experts does not say how much a token reads
    counts = [size, *re.findall(r"[:-](\d+\.?\d*[bm])\b", name.lower())]
    if in_bytes := re.fullmatch(r"(\d+\.?\d*) ?([gm])i?b", size.strip().lower()):
        size_bytes = float(in_bytes[1]) * (1e9 if in_bytes[2] == "g" else 1e6)
        counts[0] = f"{size_bytes * 8 / BITS_PER_WEIGHT[quant]:f}"
    for count in counts:
        try:
            return from_parameter_count(name, parse_count(count), quant, _active_parameters(name))
        except ValueError:
            continue
    return None


def _usual_kv_bytes(parameters: float) -> float:
    return _KV_BYTES_AT_8B * math.pow(parameters / 8e9, _KV_GROWTH)
