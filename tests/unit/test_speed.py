"""The model of speed, against the published sizes of models and the real names of devices."""

import json
import random
import struct

import msgspec
import pytest

from rigscope.speed.peaks import nominal_peak
from rigscope.speed.sources import read_shape, stored_shape
from rigscope_exporter.common.errors import UsageError


def config(kind, width, layers, heads, kv_heads, units, vocabulary, **more):
    return {
        "model_type": kind,
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": units,
        "vocab_size": vocabulary,
    } | more


# fmt: off
LLAMA = config("llama", 4096, 32, 32, 8, 14336, 128256)
MIXTRAL = config("mixtral", 4096, 32, 32, 8, 14336, 32000, num_local_experts=8,
                 num_experts_per_tok=2, sliding_window=None)
QWEN = config("qwen3_moe", 2048, 48, 32, 4, 6144, 151936, head_dim=128, num_experts=128,
              num_experts_per_tok=8, moe_intermediate_size=768)
DEEPSEEK = config("deepseek_v3", 7168, 61, 128, 128, 18432, 129280, n_routed_experts=256,
                  n_shared_experts=1, num_experts_per_tok=8, moe_intermediate_size=2048,
                  first_k_dense_replace=3, kv_lora_rank=512, q_lora_rank=1536,
                  qk_nope_head_dim=128, qk_rope_head_dim=64, v_head_dim=128)
GEMMA = config("gemma2", 3584, 42, 16, 8, 14336, 256000, head_dim=256, sliding_window=4096)
HYBRID = config("qwen3_next", 2048, 48, 16, 2, 5120, 151936, head_dim=256, num_experts=512,
                num_experts_per_tok=10, moe_intermediate_size=512, full_attention_interval=4,
                shared_expert_intermediate_size=512, linear_num_key_heads=16,
                linear_key_head_dim=128, linear_num_value_heads=32, linear_value_head_dim=128)
# fmt: on


@pytest.fixture
def shape_of(tmp_path):
    def read(values, **server):
        (tmp_path / "config.json").write_text(json.dumps(values), "utf-8-sig")
        return read_shape(tmp_path, server)

    return read


@pytest.mark.parametrize(
    ("values", "billions", "active_billions", "kv_bytes"),
    [  # The published active parameters, less the embedding table, which is only looked up.
        (LLAMA, 8.03, 8.03 - 0.53, 131072),
        (MIXTRAL, 46.7, 12.9 - 0.13, 131072),
        (QWEN, 30.5, 3.35 - 0.31, 98304),
        (DEEPSEEK, 671, 37.5 - 0.93, 70272),
        (GEMMA, 9.24, 9.24, 344064),
        (HYBRID, 79.7, 3.87 - 0.31, 24576),
    ],
)
def test_a_config_gives_the_published_sizes(shape_of, values, billions, active_billions, kv_bytes):
    shape = shape_of(values)

    assert shape.weight_bytes == pytest.approx(2e9 * billions, rel=0.005)
    assert shape.decode(0) == pytest.approx((2e9 * active_billions,) * 2, rel=0.01)
    assert shape.kv_bytes_per_token == kv_bytes
    assert stored_shape({"model_shape": json.loads(msgspec.json.encode(shape))}) == shape


def test_quantisation_leaves_the_embeddings_at_16_bits(shape_of):
    awq = {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}

    # The sizes of Llama 3 8B's AWQ and FP8 checkpoints.
    assert shape_of(LLAMA | awq).weight_bytes == pytest.approx(5.73e9, rel=0.01)
    assert shape_of(LLAMA, quantization="fp8").weight_bytes == pytest.approx(9.08e9, rel=0.01)


def test_sliding_layers_stop_growing(shape_of):
    shape = shape_of(GEMMA)

    assert shape.kv_bytes(8192) == 1.5 * shape.kv_bytes(4096)
    steps = sum(shape.decode(n + 0.5).flops - 2 * shape.output_parameters for n in range(8192))
    assert shape.prefill(8192).flops == pytest.approx(steps, rel=1e-4)


def test_a_batch_reads_the_experts_that_any_of_its_tokens_chose(shape_of):
    shape, draw = shape_of(QWEN), random.Random(1)

    chosen = [len({e for _ in range(16) for e in draw.sample(range(128), 8)}) for _ in range(200)]

    expected = shape.shared_bytes + shape.expert_bytes * sum(chosen) / 200 / 128
    assert shape.decode(0, batch=16).bytes == pytest.approx(expected, rel=0.01)


def test_tensor_parallelism_splits_the_weights_but_not_a_latent_cache(shape_of):
    whole, split = shape_of(DEEPSEEK), shape_of(DEEPSEEK, tensor_parallel=8)

    assert split.decode(1000).bytes == pytest.approx(whole.decode(0).bytes / 8 + 70272e3)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([], "not a JSON object"),
        (LLAMA | {"hidden_size": "wide"}, "no valid hidden_size"),
        (LLAMA | {"num_hidden_layers": 10**9}, "no valid num_hidden_layers"),
        (MIXTRAL | {"num_experts_per_tok": None}, "num_experts_per_tok"),
        (LLAMA | {"quantization_config": {"quant_method": "new"}}, "quantisation"),
        (LLAMA | {"hybrid_override_pattern": "M-M*"}, "cannot be counted"),
    ],
)
def test_a_config_that_does_not_give_the_shape_is_refused(shape_of, values, words):
    with pytest.raises(UsageError, match=words):
        shape_of(values)


def gguf(numbers, tensors):
    """`tensors` gives each name's count of float16 values."""

    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(numbers) + 1)
    data += text("general.architecture") + struct.pack("<I", 8) + text("m")
    for key, number in numbers.items():
        data += text(f"m.{key}") + struct.pack("<II", 4, number)
    offset = 0
    for name, count in tensors.items():
        data += text(name) + struct.pack("<IQIQ", 1, count, 1, offset)
        offset += 2 * count
    return data + bytes(-len(data) % 32 + offset)


def test_a_split_gguf_is_read_from_all_its_files(tmp_path):
    experts = {"expert_count": 8, "expert_used_count": 2}
    first, second = (tmp_path / f"m-0000{n}-of-00002.gguf" for n in (1, 2))
    first.write_bytes(gguf(experts, {"token_embd.weight": 1024, "output.weight": 1024}))
    second.write_bytes(gguf({}, {"blk.0.ffn_up_exps.weight": 8192}))

    shape = read_shape(second)

    assert (shape.weight_bytes, shape.decode(0).bytes) == (20480, 2048 + 4096)
    second.unlink()
    with pytest.raises(UsageError, match="00002-of-00002"):
        read_shape(first)


def test_a_damaged_gguf_is_read_or_refused_but_never_crashes(tmp_path):
    numbers = {"block_count": 2, "attention.head_count": 2, "embedding_length": 8}
    whole = gguf(numbers, {"token_embd.weight": 16, "blk.0.attn_q.weight": 16})
    draw, refused = random.Random(1), 0
    for _ in range(300):
        damaged = bytearray(whole[: draw.choice([None, draw.randrange(4, len(whole))])])
        damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        (tmp_path / "m.gguf").write_bytes(damaged)
        try:
            assert read_shape(tmp_path / "m.gguf").decode(9).bytes > 0
        except UsageError:
            refused += 1

    assert refused > 150


@pytest.mark.parametrize(
    ("name", "gigabytes", "teraflops"),
    [
        ("NVIDIA H100 80GB HBM3", 3350, 989),
        ("NVIDIA H100 PCIe", 2000, 756),
        ("NVIDIA A100-SXM4-80GB", 2039, 312),
        ("NVIDIA A100-PCIE-40GB", 1555, 312),
        ("A100", None, 312),
        ("NVIDIA A10", 600, 125),
        ("NVIDIA L4", 300, 121),
        ("Tesla V100-SXM2-32GB", 900, None),
        ("NVIDIA GeForce RTX 4090", 1008, 165.2),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 576, None),
        ("AMD Instinct MI300X", 5300, 1307),
        ("Apple M2", 100, None),
        ("Apple M2 Ultra", 800, None),
    ],
)
def test_a_device_is_found_by_the_name_that_its_driver_reports(name, gigabytes, teraflops):
    peak = nominal_peak(name)

    assert peak.bytes_per_second == (gigabytes and 1e9 * gigabytes)
    assert peak.flops("torch.bfloat16") == (teraflops and 1e12 * teraflops)


@pytest.mark.parametrize(
    "name",
    [
        *("NVIDIA GeForce RTX 3080 Laptop GPU", "NVIDIA GeForce RTX 4090 D", "NVIDIA RTX A1000"),
        *("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "NVIDIA A10-4Q", "Apple M3 Max", "H100", ""),
    ],
)
def test_a_similar_or_unclear_name_gets_no_peak(name):
    assert nominal_peak(name) is None


def test_the_memory_and_the_bus_choose_among_variants():
    assert nominal_peak("NVIDIA GeForce RTX 3080", None, 12 << 30).bytes_per_second == 912e9
    assert nominal_peak("NVIDIA H100", 2.04e12).flops("bf16") == 756e12
    assert nominal_peak("NVIDIA H100 80GB HBM3", None, 10 << 30) is None  # a slice
    assert nominal_peak("Some New GPU", 5e11).bytes_per_second == 5e11
