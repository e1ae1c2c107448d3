"""Finds a model's shape in a file, in a server's facts, or in a stored run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rigscope.speed.checkpoint import shape_of_config
from rigscope.speed.gguf import MAGIC, read_gguf
from rigscope.speed.shape import Shape, estimated_shape
from rigscope.speed.tensors import shape_of_tensors
from rigscope.system.input_files import open_text
from rigscope_exporter.common.errors import UsageError

_MOST_CONFIG_CHARACTERS = 16 << 20
_FIX = "Give the model's config.json or its GGUF file."


def read_shape(path: Path, server: Mapping[str, Any] | None = None) -> Shape:
    """From a GGUF file, a config.json or the folder of one. `server` is a run's `params.server`.

    Raises UsageError if the file does not describe a model.
    """
    path = path / "config.json" if path.is_dir() else path
    try:
        shape = _read_gguf_shape(path) if _is_gguf(path) else _read_config_shape(path, server or {})
    except ValueError as error:
        raise UsageError(f"Cannot use {path}: {error}. {_FIX}") from None
    return _as_served(shape, server or {})


def shape_of_server(server: Mapping[str, Any], weight_bytes: float | None) -> Shape | None:
    """From totals, such as `size` and `n_params` of llama-server.

    Totals do not show experts or the KV cache. Prefer `read_shape` wherever there is a file.
    """
    parameters = server.get("parameter_count")
    if not (parameters and weight_bytes):
        return None
    return _as_served(estimated_shape(weight_bytes, parameters), server)


def stored_shape(params: Mapping[str, Any]) -> Shape | None:
    """The shape that a run keeps under `model_shape`. None if it is missing or invalid."""
    with suppress(msgspec.ValidationError):
        shape = msgspec.convert(params.get("model_shape"), Shape)
        sizes = [shape.shared_bytes, shape.expert_bytes, *(a.kv_bytes for a in shape.attention)]
        counts = (
            shape.weight_bytes,
            shape.active_parameters,
            shape.tensor_parallel,
            sum(sizes[:2]),
        )
        if min(sizes) >= 0 and min(counts) > 0 and 0 < shape.active_expert_ratio <= 1:
            return shape
    return None


def _as_served(shape: Shape, server: Mapping[str, Any]) -> Shape:
    return msgspec.structs.replace(shape, tensor_parallel=server.get("tensor_parallel") or 1)


def _is_gguf(path: Path) -> bool:
    """Known by its content, because Ollama's files have no suffix."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
    return False


def _read_gguf_shape(path: Path) -> Shape:
    if not (shape := shape_of_tensors(*read_gguf(path))):
        raise ValueError("it lists no tensors of a language model, or no count of its experts")
    return shape


def _read_config_shape(path: Path, server: Mapping[str, Any]) -> Shape:
    if path.suffix.lower() in {".safetensors", ".bin", ".pt", ".pth", ".gguf"}:
        raise ValueError("it is neither JSON nor a GGUF file")
    with open_text(path) as file:
        text = file.read(_MOST_CONFIG_CHARACTERS + 1)
    if len(text) > _MOST_CONFIG_CHARACTERS:
        raise ValueError("it is larger than 16 MiB")
    try:
        config = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(config, dict):
        raise ValueError("it is not a JSON object")  # noqa: TRY004
    return shape_of_config(config, server)
