"""A model, as far as its speed and size go."""

import math
import re
from typing import Any, NamedTuple

from rigscope.results.facts import dig, positive
from rigscope_exporter.records.record import Record

USUAL_QUANT = "q4_k_m"
# For a whole model, with the tensors that llama.cpp keeps more exact.
# fmt: off
BITS_PER_WEIGHT = {
    "q2_k": 3.2, "q3_k_s": 3.6, "q3_k_m": 4.0, "q3_k_l": 4.3, "iq4_xs": 4.5, "q4_0": 4.7,
    "q4_k_s": 4.7, "q4_k_m": 4.9, "q4_1": 5.1, "mxfp4": 4.6, "q5_0": 5.6, "q5_k_s": 5.6,
    "q5_k_m": 5.7, "q5_1": 6.0, "q6_k": 6.6, "q8_0": 8.5,
    "f16": 16, "fp16": 16, "bf16": 16, "f32": 32,
}
# fmt: on
QUANT_NICKNAMES = {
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


class Model(NamedTuple):
    name: str
    weight_bytes: float
    kv_bytes_per_token: float
    read_share: float = 1  # of the weights, for each token
    longest_context: int | None = None
    is_guessed: bool = False  # its sizes follow from its parameter count alone

    def read_bytes(self, context_tokens: float) -> float:
        return self.weight_bytes * self.read_share + self.kv_bytes_per_token * context_tokens


def parse_count(text: str) -> float:
    """8B or 135M. A bare small number is billions. 8x7B says neither the total nor what is read."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) ?([kmbt]?)", text.strip().lower())
    if not match or not 0 < (count := float(match[1]) * _MULTIPLES[match[2]]) < 1e15:
        raise ValueError("a total such as 8B or 135M (for 8x7B: --params 47B --active-params 13B)")
    return count * 1e9 if count < 1e4 else count


def parameter_label(count: float) -> str:
    return f"{count / 1e9:.3g}B" if count >= 1e9 else f"{count / 1e6:.3g}M"


def described(
    name: str, parameters: float, quant: str, active_parameters: float | None = None
) -> Model:
    active = min(active_parameters or parameters, parameters)
    weight_bytes = parameters * BITS_PER_WEIGHT[quant] / 8
    return Model(name, weight_bytes, _usual_kv_bytes(active), active / parameters, is_guessed=True)


def from_facts(name: str, facts: Any) -> Model | None:
    """`facts` are an Ollama run's params, or the same for an installed model."""
    size_bytes, count = (positive(dig(facts, key)) for key in ("size_bytes", "parameter_count"))
    if size_bytes:
        kv_bytes = positive(dig(facts, "kv_bytes_per_token"))
        usual = _usual_kv_bytes(count or size_bytes * 8 / BITS_PER_WEIGHT[USUAL_QUANT])
        share, longest = (positive(dig(facts, key)) for key in ("read_share", "longest_context"))
        return Model(
            name,
            size_bytes,
            kv_bytes or usual,
            share or 1,
            int(longest) if longest else None,
            not kv_bytes,
        )
    return _from_words(
        name, str(count or dig(facts, "model_size") or ""), str(dig(facts, "quantization") or "")
    )


def model_of(record: Record) -> Model | None:
    return from_facts(str(dig(record.params, "model") or record.subject), record.params)


def _from_words(name: str, size: str, quantization: str) -> Model | None:
    """From a size such as 7B or 4.7 GB, or else a name such as qwen3:30b-a3b-q8_0."""
    words = f"{quantization} {name}".lower()
    quant = next((known for known in BITS_PER_WEIGHT if known in words), USUAL_QUANT)
    if re.search(r"\dx\d+b", f"{name} {size}".lower()):
        return None  # a mixture, whose name does not say how much of it a token reads
    counts = [size, *re.findall(r"[:-](\d+\.?\d*[bm])\b", name.lower())]
    if in_bytes := re.fullmatch(r"(\d+\.?\d*) ?([gm])i?b", size.strip().lower()):
        size_bytes = float(in_bytes[1]) * (1e9 if in_bytes[2] == "g" else 1e6)
        counts[0] = f"{size_bytes * 8 / BITS_PER_WEIGHT[quant]:f}"
    active = re.search(r"-a(\d+\.?\d*)b\b", name.lower())
    for count in counts:
        try:
            return described(
                name, parse_count(count), quant, float(active[1]) * 1e9 if active else None
            )
        except ValueError:
            continue
    return None


def _usual_kv_bytes(parameters: float) -> float:
    return _KV_BYTES_AT_8B * math.pow(parameters / 8e9, _KV_GROWTH)
