"""Finds a model's facts in any engine's configuration."""

import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rigscope.servers.configs.objects import members, plain, scalar
from rigscope.servers.configs.quantization import described_format, named_format

_MOST_OBJECTS = 2000
_MOST_DEPTH = 5
# These describe another model than the one served.
_OTHER_MODELS = (
    "vision",
    "audio",
    "speculative",
    "draft",
    "lora",
    "encoder",
    "talker",
    "token2wav",
    "code2wav",
)
# A checkpoint's own configuration is known by its place or by its fields. An engine may copy those
# fields in among its own settings.
_CHECKPOINT_PLACES = {"hf_config", "hf_text_config", "text_config", "pretrained_config"}
_CHECKPOINT_FIELDS = {"architectures", "model_type", "transformers_version"}
_SERVER_FIELDS = {
    *("served_model_name", "model", "model_path", "max_model_len", "engine"),
    *("gpu_memory_utilization", "mem_fraction_static"),
}
# All that a checkpoint can tell. Its `ep_size` or `block_size` say nothing of how it is served.
_OF_THE_MODEL = {
    *("name", "architecture", "layers", "parameter_count", "quantization", "dtype"),
    "context_length",
}
_QUANTIZATION_PLACES = {"quantization", "quantization_config", "quant_config", "compression_config"}
_ENGINES = ("vllm", "sglang", "fastdeploy")
_MULTIPLES = {"k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}  # as vLLM reads `32k`
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def _text(value: Any) -> str | None:
    known = isinstance(value, str) and value not in {"None", "auto"}
    return plain(value).removeprefix("torch.") if known else None


def _format(value: Any) -> str | None:
    return _text(named_format(value))


def _count(value: Any) -> int | None:
    if isinstance(value, str) and value[-1:] in _MULTIPLES:
        value = float(value[:-1]) * _MULTIPLES[value[-1]]
    return int(value) if not isinstance(value, bool) and 1 <= float(value) <= 2**53 else None


def _share(value: Any) -> float | None:
    return float(value) if 0 < float(value) <= 1 else None


def _on(value: Any) -> bool | None:
    return _BOOLEANS.get(str(value).lower())


def _off(value: Any) -> bool | None:
    return {True: False, False: True, None: None}[_on(value)]


_Parse = Callable[[Any], Any]

# Each fact, then what Hugging Face, vLLM, SGLang and FastDeploy call it, the best name first.
_NAMES: tuple[tuple[str, _Parse, str], ...] = (
    ("name", _text, "served_model_name model model_path model_name model_id _name_or_path"),
    ("architecture", _text, "architectures architecture model_type"),
    ("layers", _count, "num_hidden_layers num_layers n_layer n_layers layers"),
    ("parameter_count", _count, "parameter_count"),
    ("quantization", _format, "quant_algo quantization quant_method"),
    ("dtype", _text, "dtype torch_dtype"),
    ("context_length", _count, "max_model_len context_length max_position_embeddings"),
    ("tensor_parallel", _count, "tensor_parallel_size tp_size tensor_parallel tp"),
    ("pipeline_parallel", _count, "pipeline_parallel_size pp_size pipeline_parallel"),
    ("data_parallel", _count, "data_parallel_size dp_size data_parallel dp"),
    ("expert_parallel", _count, "expert_parallel_size ep_size expert_parallel ep"),
    ("block_size", _count, "block_size page_size"),
    ("gpu_memory_ratio", _share, "gpu_memory_utilization mem_fraction_static"),
    ("prefix_caching", _on, "enable_prefix_caching prefix_caching"),
    ("prefix_caching", _off, "disable_radix_cache no_enable_prefix_caching"),
    ("custom_all_reduce", _on, "enable_custom_all_reduce custom_all_reduce"),
    ("custom_all_reduce", _off, "disable_custom_all_reduce"),
    ("engine", _text, "engine"),
    ("engine_version", _text, "engine_version"),
)


def model_facts(config: object) -> dict[str, Any]:
    """Fields of `records.deployment.Model`. Those that the configuration lacks are left out."""
    values, checkpoint = _flatten(config)
    facts: dict[str, Any] = {}
    for fact, parse, names in _NAMES:
        sources = (values, checkpoint) if fact in _OF_THE_MODEL else (values,)
        for name, source in itertools.product(names.split(), sources):
            with suppress(KeyError, ValueError, TypeError):
                if (parsed := parse(source[name])) not in (None, ""):
                    facts.setdefault(fact, parsed)
    if _on(values.get("enable_expert_parallel")) and "tensor_parallel" in facts:
        # vLLM has only a switch, which spreads the experts over all these ranks.
        ranks = facts["tensor_parallel"] * facts.get("data_parallel", 1)
        facts.setdefault("expert_parallel", _count(ranks))
    with suppress(KeyError, ValueError, TypeError):
        if (ranks := _count(values["attn_dp_size"]) or 1) > 1:  # SGLang's dp_size is then 1
            facts["data_parallel"] = ranks
    if (package := type(config).__module__.partition(".")[0]) in _ENGINES:
        facts.setdefault("engine", package)
    return facts


def _flatten(config: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The server's and the checkpoint's simple values. The least deeply nested one wins."""
    server: dict[str, Any] = {}
    checkpoint: dict[str, Any] = {}
    queue, seen = deque([(config, 0, False)]), {id(config): config}
    while queue:
        parent, depth, in_checkpoint = queue.popleft()
        fields = _named_members(parent)
        if fields.keys() & _CHECKPOINT_FIELDS and not fields.keys() & _SERVER_FIELDS:
            in_checkpoint = True
        for name, member in fields.items():
            with suppress(Exception):  # the user's object may raise anything
                simple = scalar(
                    member[0] if isinstance(member, list | tuple) and member else member
                )
                if simple is ... and name in _QUANTIZATION_PLACES:
                    # Not searched further: a `dtype` or `block_size` in it is not the model's.
                    if found := described_format(member):
                        checkpoint.setdefault("quantization", found)
                elif simple is ...:
                    room = depth < _MOST_DEPTH and len(seen) < _MOST_OBJECTS
                    if room and id(member) not in seen and not name.startswith(_OTHER_MODELS):
                        seen[id(member)] = member
                        queue.append(
                            (member, depth + 1, in_checkpoint or name in _CHECKPOINT_PLACES)
                        )
                elif simple is not None:
                    (checkpoint if in_checkpoint else server).setdefault(name, simple)
    return server, checkpoint


def _named_members(parent: object) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, member in members(parent):
        with suppress(Exception):  # the user's object may raise anything
            fields.setdefault(str(scalar(key)).lower().replace("-", "_"), member)
    return fields
