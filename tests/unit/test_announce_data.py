"""What is made of a host program's objects and a user's files."""

import codecs
import dataclasses
import enum
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.servers.configs.facts import model_facts
from rigscope.servers.configs.objects import plain
from rigscope.system.harmless_text import harmless_config
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.file import read_document
from rigscope_exporter.records.deployment import parse_message

HUGGING_FACE = {
    "architectures": ["Qwen3VLForConditionalGeneration"],
    "vision_config": {"num_hidden_layers": 27},
    "text_config": {"num_hidden_layers": 64, "num_key_value_heads": 8, "torch_dtype": "bfloat16"},
    "quantization_config": {"quant_method": "awq"},
}
FROM_THE_MODEL = {
    "architecture": "Qwen3VLForConditionalGeneration",
    "layers": 64,
    "dtype": "bfloat16",
    "quantization": "awq",
}


@dataclasses.dataclass(slots=True)
class Parallel:
    tensor_parallel_size: int = 4
    data_parallel_size: int = 2
    enable_expert_parallel: bool = True
    disable_custom_all_reduce: bool = True


class Hostile:
    harmless = 1

    @property
    def costly(self):
        raise SystemExit

    def __repr__(self):
        raise SystemExit


def test_facts_from_a_config_shaped_like_vllms():
    config = type("VllmConfig", (SimpleNamespace,), {"__module__": "vllm.config"})(
        speculative_config=SimpleNamespace(model="draft", num_hidden_layers=1),
        model_config=SimpleNamespace(model="qwen", quantization=None, hf_config=HUGGING_FACE),
        parallel_config=Parallel(),
        cache_config={
            "block_size": 16,
            "gpu_memory_utilization": 0.9,
            "enable_prefix_caching": False,
        },
    )

    assert model_facts(config) == FROM_THE_MODEL | {
        "name": "qwen",
        "engine": "vllm",
        "tensor_parallel": 4,
        "data_parallel": 2,
        "expert_parallel": 8,
        "custom_all_reduce": False,
        "block_size": 16,
        "gpu_memory_ratio": 0.9,
        "prefix_caching": False,
    }


def test_odd_objects_become_plain_data():
    loop = {"name": "x"}
    loop["again"] = loop
    odd = [Hostile(), enum.Enum("Mode", "FAST").FAST, Path("a/b"), np.float32(0.5), float("nan")]

    copy = plain({"loop": loop, "odd": odd, (1, 2): b"bytes", "slots": Parallel(), "call": print})

    assert copy["loop"] == {"name": "x", "again": "<cycle>"}
    assert copy["odd"] == [{"harmless": 1}, "FAST", "a/b", 0.5, None]
    assert copy["<tuple>"] == "<bytes>"
    assert copy["slots"] == dataclasses.asdict(Parallel())
    assert plain(HUGGING_FACE) == HUGGING_FACE


def as_message(value):
    runtime = plain({f"k{n}": value for n in range(3)})
    parts = {"config": harmless_config(plain(value)), "extra": plain(value), "runtime": runtime}
    fields = {"schema_version": 1, "type": "description", "name": "n", "hostname": "h"}
    return json.dumps(fields | parts | {"model": model_facts(value)}).encode()


def test_huge_values_still_fit_in_a_message():
    wide = ["\x01" * 10**6] * 10**5
    for _ in range(20):
        wide = dict.fromkeys(map(str, range(500)), wide)

    for value in (
        wide,
        ["\x01" * 10**6] * 10**5,
        {"\x01" * 300 + str(n): 10**400 for n in range(999)},
    ):
        message = as_message(value)
        assert len(message) < 1 << 20
        parse_message(message)


def test_sglangs_attention_ranks_are_its_data_parallelism():
    facts = [model_facts({"dp_size": 1, "attn_dp_size": ranks}) for ranks in (1, 8, None)]

    assert [own["data_parallel"] for own in facts] == [1, 8, 1]


CHECKPOINT = {"model_type": "deepseek_v3", "torch_dtype": "bfloat16"}
OF_TRAINING = {"ep_size": 16, "tp_size": 4, "block_size": 1024, "parallel_config": {"dp": 2}}


@pytest.mark.parametrize(
    ("config", "served"),
    [
        (CHECKPOINT | OF_TRAINING, {}),
        ({"hf_config": OF_TRAINING | CHECKPOINT, "dtype": "auto"}, {}),
        ({"a": CHECKPOINT | OF_TRAINING, "b": {"c": {"ep_size": 2}}}, {"expert_parallel": 2}),
        (
            {"hf_config": CHECKPOINT | OF_TRAINING, "tp": 8, "enable_expert_parallel": True},
            {"tensor_parallel": 8, "expert_parallel": 8},
        ),
        (CHECKPOINT | {"model_path": "m", "ep_size": 8}, {"name": "m", "expert_parallel": 8}),
    ],
)
def test_a_checkpoint_does_not_tell_how_it_is_served(config, served):
    assert model_facts(config) == {"architecture": "deepseek_v3", "dtype": "bfloat16"} | served


def compressed(*weights):
    groups = {
        f"group_{number}": {"weights": {"type": kind, "num_bits": bits, "group_size": group}}
        for number, (kind, bits, group) in enumerate(weights)
    }
    return {"quant_method": "compressed-tensors", "config_groups": groups}


def quark(**weight):
    return {"quant_method": "quark", "global_quant_config": {"weight": weight}}


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "nvfp4"),
        ({"quant_method": "modelopt", "quant_algo": "FP8"}, "fp8"),
        ({"quant_method": "modelopt"}, None),
        (compressed(("float", 8, None)), "fp8"),
        (compressed(("int", 4, 128)), "int4"),
        (compressed(("float", 4, 16), ("float", 8, None)), "fp8+nvfp4"),
        (quark(dtype="fp8_e4m3", block_size=128), "fp8"),
        (quark(dtype="fp4", group_size=32), "mxfp4"),
        (
            {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
            "nf4",
        ),
        (
            {"quant_method": "bitsandbytes", "load_in_8bit": True, "bnb_4bit_quant_type": "fp4"},
            "int8",
        ),
        ({"quant_method": "auto-round", "bits": 4, "data_type": "int"}, "int4"),
        ({"quant_method": "gptq", "bits": 4}, "gptq"),
    ],
)
def test_a_quantisation_is_its_format_and_never_its_tool(section, expected):
    checkpoint = CHECKPOINT | {"quantization_config": section}
    engine = {"quantization": section["quant_method"], "hf_config": checkpoint}

    for facts in map(model_facts, (checkpoint, engine)):
        assert facts.pop("quantization", None) == expected
        assert facts == {"architecture": "deepseek_v3", "dtype": "bfloat16"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("modelopt", None),
        ("modelopt_fp4", "nvfp4"),
        ("awq_marlin", "awq"),
        ("Q4_K_M", "Q4_K_M"),
        ({"quant_algo": "FP8", "kv_cache_quant_algo": "INT8"}, "fp8"),
    ],
)
def test_a_servers_own_word_for_its_quantisation(given, expected):
    assert model_facts({"quantization": given}).get("quantization") == expected


def test_only_plainly_harmless_text_of_a_config_is_kept():
    harmless = HUGGING_FACE | {
        "model": "Qwen/Qwen3-8B",
        "schedule_policy": "fcfs",
        "hidden_act": "silu",
        "experts_per_token": 4,
        "pin_memory": True,
        "slots": "<Lock>",
    }
    private = {"key": 482193, "pin": 4821, "notify": "hooks.example/T0/abc", "upstream": "me:abc"}

    found = harmless_config(plain(harmless | private | {"argv": ["-u", "me:abc", "--tp", 8]}))

    assert found == harmless | dict.fromkeys(private, "***") | {"argv": ["-u", "***", "--tp", "8"]}


KNOWN_NAMES = [
    "model",
    "tp_size",
    "block_size",
    "mem_fraction_static",
    "model_type",
    "quantization",
]
NAMES = st.sampled_from([*KNOWN_NAMES, "quant_algo", "config_groups", "weights"]) | st.text()
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(ANYTHING)
def test_any_config_makes_a_message_that_an_exporter_takes(value):
    assert parse_message(as_message(value)).name == "n"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.json", codecs.BOM_UTF8 + b'{"tp_size": 2}\r\n'),
        ("a.JSON", b'{"tp_size": 2}'),
        ("a.yaml", b"\r\nmade: 2026-13-45\r\nTP-Size: 2\r\n"),
        ("a.yml", b"base: &b {tp_size: 2}\n<<: *b"),
    ],
)
def test_a_config_file_reads_however_it_was_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)

    assert model_facts(read_document(tmp_path / name)) == {"tensor_parallel": 2}


BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"a": 1,}', "not valid JSON"),
        ("a.yml", "a: 1\napi_key: 'hunter2", "not valid YAML, line 2"),
        ("a.yml", "", "must hold"),
        ("a.yml", BOMB, "aliases"),
        ("a.yml", "a: &a [*a]", "aliases"),
        ("a.yml", "#" * 300_000, "256 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)

    with pytest.raises(UsageError, match=message) as caught:
        read_document(tmp_path / name)

    assert "hunter2" not in str(caught.value)
