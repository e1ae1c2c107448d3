"""`rigscope recommend`, in a made-up world whose physics is known."""

import shlex
from collections import defaultdict
from functools import partial

import pytest

from benchmarks.recommend_accuracy import (
    TABLE,
    Row,
    against_table,
    fit,
    ratios_left_out,
    read_table,
)
from rigscope.servers.ollama.api import Details, Listed, Shown, Tensor
from rigscope.speed.delivery import ANY_GPU, gpu_class
from rigscope.speed.ollama import model_facts_of
from rigscope.tools.recommend.models import from_params
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process, recommend
from tests.rig.runs import SPEED, a_machine, a_run, save

EFFICIENCY = 0.7
SIZES = {"small": 2e9, "large": 9e9}


def runs_of(name, bandwidth, models=SIZES, fixed_seconds=0):
    machine = a_machine(name, f"GPU {name}")
    measured = {"memory_bandwidth_bytes_per_second": {"value": bandwidth}}
    yield a_run(kind="baseline", subject="cuda:0", metrics=measured, **machine)
    for model in models:
        metrics = {
            SPEED: {"value": 1 / (SIZES[model] / (EFFICIENCY * bandwidth) + fixed_seconds)},
            "model_on_gpu_ratio": {"value": 1},
        }
        yield a_run(
            subject=model,
            metrics=metrics,
            params={"size_bytes": SIZES[model], "kv_bytes_per_token": 1},
            **machine,
        )


def test_an_export_from_two_folders_predicts_a_machine_that_ran_no_model(tmp_path):
    runs = partial(runs_of, fixed_seconds=0.002)
    first = save(tmp_path / "a", [*runs("h1", 3e11), *runs("h2", 5e11), *runs("h3", 1.5e12)])
    (idle,) = runs_of("h5", 8e11, [])
    idle["inventory"]["host_id"] = "0123456789abcdef"
    second = save(tmp_path / "b", [*runs("h4", 1e12), idle])
    in_process(
        "export", "--from", first, second, "--anonymous", "--output", tmp_path / "all.parquet"
    )

    answer, rows = recommend(
        "--from",
        tmp_path / "all.parquet",
        "--machine=0123456789abcdef",
        "--min-tokens-per-second=100",
    )

    assert list(rows) == ["small"]
    assert rows["small"]["source"] == "predicted"
    seconds = 2e9 / (EFFICIENCY * 8e11) + 0.002
    assert rows["small"]["tokens_per_second"] == pytest.approx(1 / seconds, rel=0.03)
    assert (answer["accuracy"]["hosts"], answer["accuracy"]["predictions"]) == (4, 8)
    assert answer["accuracy"]["p90_error"] < 0.05  # the fit leans towards the usual costs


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


def test_only_the_chosen_experts_are_read():
    info = {"general.architecture": "m", "m.expert_count": 8, "m.expert_used_count": 2}
    sizes = {"token_embd.weight": 10, "output.weight": 10, "blk.0.ffn_up_exps.weight": 80}
    shown = Shown(
        model_info=info, tensors=[Tensor(name, [size, 2]) for name, size in sizes.items()]
    )

    assert model_facts_of(Listed("m"), shown)["read_share"] == 0.3
    assert from_params("qwen3:30b-a3b-q8_0", {}).read_bytes(0) == pytest.approx(3e9 * 8.5 / 8)


def test_the_share_that_is_read_is_one_of_bytes():
    info = {"general.architecture": "m", "m.expert_count": 4, "m.expert_used_count": 1}
    tensors = [Tensor("blk.0.attn_q.weight", [9], "BF16"), Tensor("ffn_exps", [32], "Q4_K")]

    facts = model_facts_of(Listed("m"), Shown(model_info=info, tensors=tensors))

    assert facts["read_share"] == (18 + 18 / 4) / (18 + 18)


def test_runs_from_before_a_gpu_was_changed_are_not_the_new_ones(data_dir):
    new = a_run(kind="watch", **a_machine("h1", "RTX 4090"))
    old = list(runs_of("h1", 1e11))
    save(
        data_dir, [*old, new | {"started_at": old[-1]["ended_at"], "ended_at": a_run()["ended_at"]}]
    )

    _, rows = recommend("--machine=h1")

    assert {row["basis"] for row in rows.values()} == {"published speeds of similar GPUs"}


def on_a_host_without_gpu(data_dir, flags):
    save(data_dir, [a_run(kind="watch", **a_machine("h1"))])
    answer, rows = recommend("--machine=h1", *shlex.split(flags))
    return answer["machine"], *rows.values()


@pytest.mark.parametrize(
    ("flags", "published"),  # llama.cpp's scoreboards and its benches/ folder
    [
        ("--gpu 3090 --params 6.74B --quant q4_0", 158),
        ("--gpu 'h100 pcie' --params 70.6B", 25),
        ("--gpu 'M4 Pro' --ram 48 --params 6.74B --quant q8_0", 30.7),
        ("--gpu gb10 --ram 128 --params 117B --active-params 5.1B --quant mxfp4", 58.7),
        ("--gpu 'M2 Ultra' --ram 192 --params 30.5B --active-params 3.3B --quant q8_0", 79),
    ],
)
def test_a_gpu_from_the_table_needs_no_data(data_dir, flags, published):
    _, row = on_a_host_without_gpu(data_dir, flags)

    assert row["low"] < published < row["high"] < 2 * row["low"]


def test_the_fit_finds_a_class_from_other_gpus_and_ignores_the_one_left_out():
    def row(gpu, bandwidth, size, slowdown=1):
        return Row(gpu, bandwidth, size, False, 1 / (size / (0.7 * bandwidth) + 0.003) / slowdown)

    rows = [row(f"{b} GB/s", b * 1e9, size) for b in (200, 900) for size in (1e9, 2e10)]

    slow = row("slow", 5e11, 5e9, 2)

    assert ratios_left_out([slow], lambda _: ANY_GPU, [*rows, slow]) == pytest.approx(
        [2], rel=0.001
    )


def test_the_published_speeds_are_predicted_within_the_targets(capsys):
    assert against_table(TABLE), capsys.readouterr().out


def test_the_shipped_figures_are_the_fit_of_the_published_speeds():
    by_class = defaultdict(list)
    for row in read_table(TABLE):
        by_class[gpu_class(row.gpu, row.bytes_per_second)].append(row)

    for shipped, rows in by_class.items():
        assert fit(rows, shipped)[1:] == pytest.approx(shipped[1:], rel=0.04)


def test_the_range_ends_at_the_physical_limit(data_dir):
    _, row = on_a_host_without_gpu(
        data_dir, "--vram 200 --gpu-bandwidth 300 --params 70B --quant f16"
    )

    weights_without_the_embedding = 2 * 67e9
    assert row["tokens_per_second"] < row["high"] <= 300e9 / weights_without_the_embedding


@pytest.mark.parametrize(
    ("gpu", "words"),
    [
        ("h100", "matches H100 SXM HBM3; H100 PCIe; H100 NVL"),
        ("'4060 ti'", "Add --vram"),
        ("'m2 max'", "with --ram"),
        ("'rtx 4099'", "Did you mean RTX 4090"),
    ],
)
def test_a_gpu_that_is_not_clear_is_refused(data_dir, gpu, words):
    with pytest.raises(UsageError, match=words):
        on_a_host_without_gpu(data_dir, f"--params 8B --gpu {gpu}")


def test_the_runs_of_a_faster_variant_are_not_those_of_the_named_gpu(data_dir):
    run = next(run for run in runs_of("h2", 4e11) if run["subject"] == "small")
    save(data_dir, [run | a_machine("h2", "NVIDIA GeForce RTX 4070 Ti", 12)])

    plain, faster = (recommend("--machine=h2", f"--gpu={gpu}") for gpu in ("4070", "4070ti"))

    assert plain[0]["machine"]["kinds"]["gpu"] == "RTX 4070"
    assert faster[1]["small"]["tokens_per_second"] == pytest.approx(140)


def test_a_gb10s_memory_is_counted_once(data_dir):
    spark = a_machine("h1", "NVIDIA GB10", 64, unified_memory=False)
    save(data_dir, [a_run(kind="watch", **spark)])

    fits = [recommend("--machine=h1", f"--params={n}")[0]["models"][0]["fits"] for n in (70, 120)]

    assert fits == [True, False]  # 43 and 74 GB in 64 GiB


def test_two_sizes_give_the_fixed_cost_of_a_token(data_dir):
    def speed(size):
        return 1 / (size / 5e11 + 0.006)

    runs = [
        a_run(
            subject=f"{size}",
            metrics={SPEED: {"value": speed(size)}, "model_on_gpu_ratio": {"value": 1}},
            params={"size_bytes": size, "kv_bytes_per_token": 1},
            **a_machine("h1", "RTX 3090"),
        )
        for size in (1e9, 15e9)
    ]
    save(data_dir, runs)

    row = recommend("--machine=h1", "--params=3B", "--quant=f16")[1]["3B f16"]

    assert row["tokens_per_second"] == pytest.approx(speed(5.8e9), rel=0.05)


def test_a_model_with_unknown_experts_is_not_taken_for_dense(data_dir):
    tensors = [Tensor("model.layers.0.mlp.experts.0.up_proj.weight", [9, 9], "BF16")]
    shown = Shown(details=Details(format="safetensors"), tensors=tensors)
    params = model_facts_of(Listed("m", size=16 << 30), shown)
    metrics = {SPEED: {"value": 40}, "model_on_gpu_ratio": {"value": 1}}
    save(data_dir, [a_run(metrics=metrics, params=params, **a_machine("h1", "RTX 3090"))])

    answer, rows = recommend("--machine=h1", "--gpu=5090")
    dense = recommend("--machine=h1", "--params=8B")[1]["8B q4_k_m"]

    assert [(row["fits"], row["tokens_per_second"]) for row in rows.values()] == [(True, None)]
    assert "how many experts" in " ".join(answer["notes"])
    assert dense["basis"] == "published speeds of similar GPUs"
