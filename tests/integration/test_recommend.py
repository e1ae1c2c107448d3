"""`rigscope recommend`, in a made-up world whose physics is known."""

import json

import pytest

from rigscope.tools.recommend.models import from_facts
from rigscope.workloads.ollama.anatomy import model_facts_of
from rigscope.workloads.ollama.api import Listed, Shown, Tensor
from scripts.get_servers import MODEL_DIR
from tests.integration.test_export import PLAIN
from tests.rig.processes import records_of, rigscope
from tests.rig.runs import SPEED, a_machine, a_run, save
from tests.rig.servers import MODEL

EFFICIENCY = 0.7
SIZES = {"small": 2e9, "large": 9e9}


def recommend(*flags, **more):
    answer = json.loads(rigscope("recommend", "--json", *flags, **more).stdout)
    return answer, {row["model"]: row for row in answer["models"]}


def runs_of(name, bandwidth, models=SIZES):
    machine = a_machine(name, f"GPU {name}")
    measured = {"memory_bandwidth_bytes_per_second": {"value": bandwidth}}
    yield a_run(kind="baseline", subject="cuda:0", metrics=measured, **machine)
    for model in models:
        metrics = {
            SPEED: {"value": EFFICIENCY * bandwidth / SIZES[model]},
            "model_on_gpu_ratio": {"value": 1},
        }
        yield a_run(
            subject=model,
            metrics=metrics,
            params={"size_bytes": SIZES[model], "kv_bytes_per_token": 1},
            **machine,
        )


def test_an_export_from_two_folders_predicts_a_machine_that_ran_no_model(tmp_path):
    first = save(tmp_path / "a", [*runs_of("h1", 3e11), *runs_of("h2", 5e11), *runs_of("h3", 2e12)])
    (idle,) = runs_of("h5", 8e11, [])
    idle["inventory"]["host_id"] = "0123456789abcdef"
    second = save(tmp_path / "b", [*runs_of("h4", 1e12), idle])
    rigscope("export", "--from", first, second, "--anonymous", "--output", tmp_path / "all.parquet")

    answer, rows = recommend(
        "--from",
        tmp_path / "all.parquet",
        "--machine=0123456789abcdef",
        "--min-tokens-per-second=100",
    )

    assert list(rows) == ["small"]
    assert rows["small"]["source"] == "predicted"
    assert rows["small"]["tokens_per_second"] == pytest.approx(EFFICIENCY * 8e11 / 2e9, rel=1e-3)
    assert (answer["accuracy"]["hosts"], answer["accuracy"]["predictions"]) == (4, 8)
    assert answer["accuracy"]["p90_error"] < 1e-3


def test_the_error_is_that_of_hosts_left_out(data_dir):
    odd = [
        run | {"metrics": run["metrics"] | {SPEED: {"value": 175}}}
        for run in runs_of("h9", 1e12, ["small"])
    ]
    save(data_dir, [*odd, *(run for n in range(4) for run in runs_of(f"h{n}", 1e12, ["small"]))])

    answer, _ = recommend("--machine=h1")

    assert answer["accuracy"]["median_error"] == pytest.approx(0, abs=1e-6)
    assert answer["accuracy"]["p90_error"] == pytest.approx(0.6)  # of 0, 0, 0, 0 and 100%


def test_measured_wins_and_little_data_is_admitted(data_dir):
    save(data_dir, [*runs_of("h1", 1e12, ["small"]), *runs_of("h2", 1e11, ["large"])])

    answer, rows = recommend("--machine=h1")

    assert (rows["small"]["source"], rows["small"]["tokens_per_second"]) == ("measured", 350)
    assert (rows["large"]["basis"], answer["accuracy"]) == (
        "runs of other models on that device",
        None,
    )
    assert rows["large"]["low"] < EFFICIENCY * 1e12 / 9e9 < rows["large"]["high"]
    assert "Too little data" in " ".join(answer["notes"])


def test_a_described_machine_keeps_what_is_not_changed(data_dir):
    save(data_dir, runs_of("h1", 1e12))

    _, rows = recommend("--machine=h1", "--ram=128", "--vram=8")

    assert (rows["small"]["source"], round(rows["small"]["tokens_per_second"])) == ("measured", 350)
    assert rows["large"]["source"] != "measured"  # it no longer fits on the GPU


def test_a_run_that_was_offloaded_says_nothing_of_a_larger_gpu(data_dir):
    metrics = {SPEED: {"value": 9}, "model_on_gpu_ratio": {"value": 0.8}}
    save(data_dir, [a_run(metrics=metrics, params={"size_bytes": 17e9}, **a_machine("h1", "GPU"))])

    (row,) = recommend("--machine=h1", "--vram=80")[0]["models"]

    assert (row["gpu_share"], row["source"]) == (1, None)


def test_the_latest_run_near_the_usual_case_counts_and_a_short_context_is_said(data_dir):
    def run(speed, prompt, output, /, **params):
        lengths = {"request_tokens": {"value": prompt}, "reply_tokens": {"value": output}}
        params |= {"size_bytes": 1e9, "longest_context": 8192}
        metrics = lengths | {SPEED: {"value": speed}}
        return a_run(case=f"{prompt}", metrics=metrics, params=params, **a_machine("h1"))

    save(data_dir, [run(40, 512, 128), run(30, 500, 64), run(99, 23, 24, prompt="Why?")])

    (usual,), (long,) = (
        recommend("--machine=h1", *more)[0]["models"] for more in ([], ["--context=16384"])
    )

    assert (usual["tokens_per_second"], usual["fits"]) == (30, True)
    assert (long["fits"], long["longest_context"], long["full_context_tokens_per_second"]) == (
        False,
        8192,
        None,
    )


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
    slowdown = 2.5 * (on_gpu + (1 - on_gpu) * 1000 / 50)
    assert on_gpu == pytest.approx(23.5 * 2**30 / 42.8e9, rel=0.01)
    assert dense["tokens_per_second"] / split["tokens_per_second"] == pytest.approx(
        slowdown, rel=0.01
    )
    assert sparse["tokens_per_second"] / dense["tokens_per_second"] == pytest.approx(4, rel=0.01)
    assert (dense["gpu_share"], row("--params 8B --context 1000000")["fits"]) == (1, False)


def test_this_machines_bandwidth_comes_from_the_gpus_bus(fake_gpus):
    answer, rows = recommend("--params=70B", env=fake_gpus)

    assert answer["machine"]["bandwidths"]["gpu"]["bytes_per_second"] == pytest.approx(
        0.9 * 3.35e12, rel=0.01
    )
    assert rows["70B q4_k_m"]["gpu_share"] == 1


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


def test_only_the_chosen_experts_are_read():
    info = {"general.architecture": "m", "m.expert_count": 8, "m.expert_used_count": 2}
    sizes = {"token_embd.weight": 10, "output.weight": 10, "blk.0.ffn_up_exps.weight": 80}
    shown = Shown(
        model_info=info, tensors=[Tensor(name, [size, 2]) for name, size in sizes.items()]
    )

    assert model_facts_of(Listed("m"), shown)["read_share"] == 0.3
    assert from_facts("qwen3:30b-a3b-q8_0", {}).read_bytes(0) == pytest.approx(3e9 * 8.5 / 8)


def test_the_share_that_is_read_is_one_of_bytes():
    info = {"general.architecture": "m", "m.expert_count": 4, "m.expert_used_count": 1}
    tensors = [Tensor("blk.0.attn_q.weight", [9], "BF16"), Tensor("ffn_exps", [32], "Q4_K")]

    facts = model_facts_of(Listed("m"), Shown(model_info=info, tensors=tensors))

    assert facts["read_share"] == (18 + 18 / 4) / (18 + 18)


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
m:3b,50,T4,,HOST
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
    assert "not in the data" in rigscope("recommend", *flags, "--gpu=A10", status=2).stderr
    assert "how much memory" in rigscope("recommend", *flags, "--gpu=T4", status=2).stderr


def test_runs_from_before_a_gpu_was_changed_are_not_the_new_ones(data_dir):
    new = a_run(kind="watch", **a_machine("h1", "RTX 4090"))
    old = list(runs_of("h1", 1e11))
    save(
        data_dir, [*old, new | {"started_at": old[-1]["ended_at"], "ended_at": a_run()["ended_at"]}]
    )

    _, rows = recommend("--machine=h1")

    assert [row["tokens_per_second"] for row in rows.values()] == [None, None]
