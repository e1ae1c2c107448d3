"""Ceilings and limits, through whole commands."""

import os

import pytest

from rigscope.run.options import RunOptions
from rigscope.workloads.baseline.ceiling import find_ceiling
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.fake_ollama import SIZE
from tests.rig.workloads import records_in_process, set_variables, write_model_config

QUICK = ("ollama", "--no-push", "--repeats=1", "--prompt-tokens=100", "--output-tokens=20")
BANDWIDTH = "memory_bandwidth_utilization_ratio"


def test_a_short_baseline_is_taken_once_is_no_run_and_yields_to_a_real_one(
    fake_ollama, monkeypatch, data_dir
):
    monkeypatch.delenv("RIGSCOPE_CEILINGS")
    monkeypatch.setattr("rigscope.workloads.baseline.ceiling.usable_cpus", lambda: 1)
    monkeypatch.setattr("rigscope.workloads.baseline.short._SAMPLES", 1)
    monkeypatch.setattr("rigscope.workloads.baseline.short._LEAST_CPU_SHARE", 0)  # it may be busy
    monkeypatch.setattr("rigscope.findings.host._OTHERS_SHARE", 2)
    fake_ollama.describe_layers(width=100)
    fake_ollama.size_vram, fake_ollama.modelfile = 0, "PARAMETER num_thread 1\n"

    first = in_process(*QUICK)
    cached = (data_dir / "ceilings.json").read_bytes()
    (second,) = records_in_process(*QUICK)

    assert first.stderr.count("Measuring the peaks of 1 CPU thread") == 1
    assert "Limit: " in first.stdout
    assert (data_dir / "ceilings.json").read_bytes() == cached
    assert len(list((data_dir / "runs").iterdir())) == 2
    assert second["sources"][BANDWIDTH] == "short_baseline"
    assert second["params"]["server"]["threads"] == 1

    flags = "--no-push --threads 1 --seconds 0.1 --repeats 2 --matrix-size 64".split()
    (baseline,) = records_in_process("baseline", *flags)

    ceiling = find_ceiling(RunOptions(), "cpu", 1)
    measured = baseline["metrics"]["memory_bandwidth_bytes_per_second"]["max"]
    assert (ceiling.source, ceiling.bytes_per_second) == ("baseline", measured)
    assert baseline["case"] == ("matrix=64,threads=1" if os.cpu_count() > 1 else "matrix=64")
    assert find_ceiling(RunOptions(hostname="another"), "cpu", 1) is None


def test_a_gpu_without_torch_has_its_nominal_peak_and_gates_see_the_utilisation(
    fake_ollama, fake_gpus, monkeypatch
):
    set_variables(monkeypatch, fake_gpus | {"FAKENVML_GPUS": 1})
    fake_ollama.describe_layers(width=10_000)
    fake_ollama.size_vram = SIZE

    (record,) = records_in_process(*QUICK, f"--assert={BANDWIDTH}_min=0.5", status=1)

    step_bytes = 2e10 + 110 * 4e5  # the weights, and the KV cache at the mean context
    assert record["metrics"][BANDWIDTH]["value"] == pytest.approx(50 * step_bytes / 3350e9, 0.005)
    assert record["limit"]["resource"] == "memory_bandwidth"
    assert record["limit"]["roofline"]["source"] == "nominal"
    assert record["findings"][-1]["evidence"] == {"gate": f"{BANDWIDTH}_min"}


def test_a_model_with_experts_in_safetensors_is_not_taken_for_dense(fake_ollama, tmp_path):
    fake_ollama.format, fake_ollama.size_vram = "safetensors", 0
    fake_ollama.tensors = [{"name": "model.layers.0.mlp.experts.3.up", "shape": [9], "type": "F16"}]

    (record,) = records_in_process(*QUICK)

    assert record["limit"]["resource"] == "unknown"
    assert "experts" in record["limit"]["message"]
    assert BANDWIDTH not in record["metrics"]
    (record,) = records_in_process(*QUICK, "--model-config", write_model_config(tmp_path))
    assert BANDWIDTH in record["metrics"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("baseline --threads 4096", "CPUs can be used"),
        ("baseline --threads 1 --device cuda:0", "only to the CPU"),
        ("ollama --model-config missing.json", "missing.json"),
        ("serving --url {url} --model-config missing.json", "missing.json"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_measured(fake_ollama, data_dir, arguments, words):
    with pytest.raises(UsageError, match=words):
        in_process(*arguments.format(url=fake_ollama.url).split())

    assert not (data_dir / "runs").exists()
