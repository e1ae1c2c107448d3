"""`rigscope recommend`, in a made-up world whose physics is known."""

import pytest

from rigscope.results.views import Params
from rigscope.servers.ollama.api import Listed, Shown, Tensor
from rigscope.servers.ollama.model_size import model_facts_of
from rigscope.tools.recommend.models import from_params
from tests.rig.commands import in_process, recommend
from tests.rig.runs import SPEED, a_machine, a_run, save

EFFICIENCY = 0.7
SIZES = {"small": 2e9, "large": 9e9}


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


def test_only_the_chosen_experts_are_read():
    info = {"general.architecture": "m", "m.expert_count": 8, "m.expert_used_count": 2}
    sizes = {"token_embd.weight": 10, "output.weight": 10, "blk.0.ffn_up_exps.weight": 80}
    shown = Shown(
        model_info=info, tensors=[Tensor(name, [size, 2]) for name, size in sizes.items()]
    )

    assert model_facts_of(Listed("m"), shown)["read_share"] == 0.3
    assert from_params("qwen3:30b-a3b-q8_0", Params()).read_bytes(0) == pytest.approx(3e9 * 8.5 / 8)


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

    assert [row["tokens_per_second"] for row in rows.values()] == [None, None]
