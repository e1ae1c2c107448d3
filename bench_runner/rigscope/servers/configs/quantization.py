"""The format of a model's quantised weights, whichever tool wrote them."""

import re
from collections.abc import Iterator
from typing import Any

from rigscope.servers.configs.objects import members, scalar

# Each of these writes several formats, so its name does not say which.
_TOOLS = {
    *("modelopt", "modelopt_mixed", "compressed_tensors", "quark", "bitsandbytes", "torchao"),
    *("auto_round", "intel/auto_round", "inc", "ipex", "quanto", "hqq", "modelslim", "gguf"),
    *("moe_wna16", "marlin", "bitblas", "fp_quant"),
}
# An engine's names for a format together with its tool or its kernel.
_ALIASES = {
    "modelopt_fp4": "nvfp4",
    "modelopt_fp8": "fp8",
    "modelopt_mxfp8": "mxfp8",
    "petit_nvfp4": "nvfp4",
    "fbgemm_fp8": "fp8",
    "awq_marlin": "awq",
    "gptq_marlin": "gptq",
    "gptq_bitblas": "gptq",
}
_BY_GROUP_SIZE = {("fp4", 16): "nvfp4", ("fp4", 32): "mxfp4", ("fp8", 32): "mxfp8"}
_WEIGHT_TYPE = re.compile(r"(?:fp|u?int)\d+")


def named_format(name: object) -> str | None:
    """Returns None for the name of a tool that writes several formats."""
    if not isinstance(name, str) or name.lower() in {"", "none", "auto"}:
        return None
    spelling = name.lower().replace("-", "_")
    return None if spelling in _TOOLS else _ALIASES.get(spelling, name)


def described_format(section: object) -> str | None:
    """From a checkpoint's `quantization_config`. Layers of several formats give `fp8+nvfp4`."""
    fields = _fields(section)
    if algorithm := named_format(scalar(fields.get("quant_algo"))):  # ModelOpt
        return algorithm.lower()
    if formats := set(filter(None, map(_weight_format, _weight_schemes(fields)))):
        return "+".join(sorted(formats))
    method = scalar(fields.get("quant_method", fields.get("quantization")))
    return named_format(method) or _format_in_options(fields)


def _format_in_options(fields: dict[Any, Any]) -> str | None:
    if fields.get("load_in_4bit") is True:  # bitsandbytes
        return named_format(fields.get("bnb_4bit_quant_type", "fp4"))
    if fields.get("load_in_8bit") is True:
        return "int8"
    if fields.get("data_type") == "int" and isinstance(fields.get("bits"), int):  # AutoRound
        return f"int{fields['bits']}"
    return None


def _fields(value: object) -> dict[Any, Any]:
    return {scalar(name): member for name, member in members(value)}


def _weight_schemes(fields: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
    for group in _fields(fields.get("config_groups")).values():  # compressed-tensors
        yield _fields(_fields(group).get("weights"))
    layers = _fields(fields.get("layer_quant_config")).values()  # Quark
    for group in (fields.get("global_quant_config"), *layers):
        yield _fields(_fields(group).get("weight"))


def _weight_format(scheme: dict[Any, Any]) -> str | None:
    kind = {"float": "fp", "int": "int"}.get(scalar(scheme.get("type")), "")
    name = scalar(scheme.get("dtype")) or f"{kind}{scalar(scheme.get('num_bits'))}"
    if not (match := _WEIGHT_TYPE.match(str(name))):
        return None
    return _BY_GROUP_SIZE.get((match[0], scalar(scheme.get("group_size"))), match[0])
