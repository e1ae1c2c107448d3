"""How many bits each format of weights takes for one parameter, including its scales."""

import re
from typing import Any

# fmt: off
# The type of one tensor in a GGUF file, from ggml's block sizes.
_TENSOR_BITS = {
    "q4_0": 4.5, "q4_1": 5, "q5_0": 5.5, "q5_1": 6, "q8_0": 8.5, "q2_k": 2.625, "q3_k": 3.4375,
    "q4_k": 4.5, "q5_k": 5.5, "q6_k": 6.5625, "iq1_s": 1.5625, "iq1_m": 1.75, "iq2_xxs": 2.0625,
    "iq2_xs": 2.3125, "iq2_s": 2.5625, "iq3_xxs": 3.0625, "iq3_s": 3.4375, "iq4_xs": 4.25,
    "iq4_nl": 4.5, "mxfp4": 4.25,
}
# The quantised layers of a Hugging Face checkpoint.
_CHECKPOINT_BITS = {
    "fp8": 8, "mxfp8": 8.25, "int8": 8, "w8a8_int8": 8, "w8a8_fp8": 8, "nvfp4": 4.5, "mxfp4": 4.25,
    "fp4": 4.5, "nf4": 4.5, "int4": 4.15, "uint4": 4.15, "awq": 4.15, "gptq": 4.15,
    "w4a16_awq": 4.15, "w4afp8": 4.15,
}
_DTYPE_BITS = {"float32": 32, "float": 32, "float16": 16, "half": 16, "bfloat16": 16}
# fmt: on
_SCALE_BITS = 0.5


def tensor_bits(type_name: str) -> float:
    """The name of an unlisted type gives its bits, as in BF16."""
    if listed := _TENSOR_BITS.get(type_name.lower()):
        return listed
    width = int(match[0]) if (match := re.search(r"\d+", type_name)) else 16
    return width if width >= 16 else width + _SCALE_BITS


def dtype_bits(dtype: Any) -> float:
    return _DTYPE_BITS.get(str(dtype).lower(), 16)


def checkpoint_bits(quantization: str) -> float | None:
    """None for an unknown format, and for layers of several formats."""
    return _CHECKPOINT_BITS.get(quantization.lower())
