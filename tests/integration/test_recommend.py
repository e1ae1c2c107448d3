"""`rigscope recommend` for this machine, whose inventory is taken by a child process."""

import json

import pytest

from rigscope_exporter.common.errors import UsageError
from scripts.get_servers import MODEL_DIR
from tests.rig.commands import recommend
from tests.rig.processes import records_of, rigscope
from tests.rig.runs import PLAIN, SPEED
from tests.rig.servers import MODEL


def test_offload_experts_and_context_follow_the_physics():
    def row(flags):
        machine = "--ram 64 --vram 24GB --gpu-bandwidth 1000 --cpu-bandwidth 50 --quant F16"
        return recommend(*machine.split(), *flags.split())[0]["models"][0]

    dense, sparse, split = (
        row("--params 8B"),
        row("--params 8B --active-params 2B"),
        row("--params 20B"),
    )

    on_gpu = split["gpu_share"]
    assert on_gpu == pytest.approx(23.5 * 2**30 / 42.8e9, rel=0.01)
    # The part in RAM alone takes most of the time, at 50 GB/s or less.
    assert 0.5 < split["tokens_per_second"] * (1 - on_gpu) * 40e9 / 50e9 < 1
    # A quarter of the bytes, but the same fixed cost for each token.
    assert 2.5 < sparse["tokens_per_second"] / dense["tokens_per_second"] < 3.5
    assert (dense["gpu_share"], row("--params 8B --context 1000000")["fits"]) == (1, False)


def test_this_machines_bandwidth_comes_from_the_gpus_bus(fake_gpus):
    answer = json.loads(rigscope("recommend", "--json", "--params=70B", env=fake_gpus).stdout)

    assert answer["machine"]["bandwidths"]["gpu"]["bytes_per_second"] == pytest.approx(
        3.35e12, rel=0.01
    )
    assert [(row["model"], row["gpu_share"]) for row in answer["models"]] == [("70B q4_k_m", 1)]


def test_unverified_rows_count_only_when_asked_for(tmp_path):
    (tmp_path / "plain.csv").write_text(PLAIN)

    without, _ = recommend("--from", tmp_path / "plain.csv", "--params=1B")
    _, rows = recommend("--from", tmp_path / "plain.csv", "--include-unverified", "--machine=a1")

    assert len(without["models"]) == 1
    assert "Not used: 2 unverified rows" in without["notes"][-1]
    assert (rows["café:7b"]["tokens_per_second"], rows["café:7b"]["basis"]) == (
        41.5,
        "1 unverified run",
    )


@pytest.mark.parametrize(
    "layers",
    [
        {"x.attention.head_count_kv": [0, 0, 0, 4] * 16},
        {"x.attention.head_count_kv": 4, "x.full_attention_interval": 4},
    ],
)
def test_only_a_hybrids_attention_layers_keep_a_cache(fake_ollama, layers):
    shape = {"x.block_count": 64, "x.attention.head_count": 24, "x.embedding_length": 24 * 256}
    fake_ollama.model_info |= shape | layers

    short, long = (recommend(f"--context={n}")[1]["alpha:latest"] for n in (1000, 2000))

    assert long["memory_bytes"] - short["memory_bytes"] == pytest.approx(
        1000 * 16 * 4 * 256 * 2 * 2
    )


@pytest.mark.xdist_group("ollama")
def test_the_real_ollamas_model_is_sized_from_its_shape_and_then_measured(ollama):
    config = json.loads((MODEL_DIR / "config.json").read_text())
    head_width = config["hidden_size"] // config["num_attention_heads"]
    kv_bytes = config["num_hidden_layers"] * config["num_key_value_heads"] * head_width * 4

    short, long = (recommend("--url", ollama.url, f"--context={n}")[1][MODEL] for n in (1000, 2000))
    (run,) = records_of(
        "ollama",
        MODEL,
        "--url",
        ollama.url,
        *"--no-push --repeats=1 --prompt-tokens=32 --output-tokens=8".split(),
    )

    row = recommend("--url", ollama.url)[1][MODEL]
    assert long["memory_bytes"] - short["memory_bytes"] == pytest.approx(1000 * kv_bytes)
    assert (row["source"], row["tokens_per_second"]) == ("measured", run["metrics"][SPEED]["value"])


GPUS = """\
model_id,tokens_per_second,hw_gpu_model,hw_gpu_vram_gb,host_id
m:3b,200,RTX 4090,24,HOST
m:1b,300,RTX 4090,24,HOST
m:3b,70,"GTX 1060, RTX 4090",30,HOST
m:3b,20,GTX 1060,6,HOST
m:3b,90,A100,80,HOST
m:3b,50,Quadro X1,,HOST
Total,730,,,
"""


@pytest.mark.parametrize("host", ["", "one"])
def test_each_gpu_in_a_table_keeps_its_own_speed(tmp_path, host):
    (tmp_path / "t.csv").write_text(GPUS.replace("HOST", host))
    flags = ("--from", tmp_path / "t.csv", "--include-unverified")

    fast, slow = (recommend(*flags, f"--gpu={gpu}")[1] for gpu in ("4090", "1060"))

    assert {name: round(row["tokens_per_second"]) for name, row in fast.items()} == {
        "m:3b": 200,
        "m:1b": 300,
    }
    assert slow["m:3b"]["tokens_per_second"] == pytest.approx(20)
    for gpu, words in (("A1", "not in the data"), ("X1", "how much memory")):
        with pytest.raises(UsageError, match=words):
            recommend(*flags, f"--gpu={gpu}")
