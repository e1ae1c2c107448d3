"""What Ollama says is checked against the client's clock and the GPUs."""

import pytest

from tests.rig import fake_ollama as truth
from tests.rig.commands import in_process
from tests.rig.workloads import records_in_process, set_variables

PROMPT, OUTPUT = "prompt_tokens_per_second", "output_tokens_per_second"
PACED = ("ollama", "--no-push", "--output-tokens=35", "--repeats=2", "--interval=0.2")


def test_a_cached_template_gives_no_prompt_speed(fake_ollama):
    fake_ollama.keeps_template = True

    done = in_process("ollama", "--no-push", "--prompt=Why is the sky blue?")

    assert "no figure for Prompt. The server had the template cached" in done.stdout
    assert PROMPT not in records_in_process("runs")[0]["metrics"]


@pytest.fixture
def beside_a_gpu(fake_ollama, fake_gpus, monkeypatch):
    def run_with(size_vram, percent, *flags):
        fake_ollama.models, fake_ollama.size_vram = ["paced:1b"], size_vram
        env = fake_gpus | {"FAKENVML_GPUS": "1", "FAKENVML_UTIL": f"0:{percent}"}
        set_variables(monkeypatch, env)
        (record,) = records_in_process(*PACED, *flags)
        return record, {finding["code"]: finding["message"] for finding in record["findings"]}

    return run_with


def test_a_model_is_not_on_a_gpu_that_stayed_idle(beside_a_gpu):
    record, findings = beside_a_gpu(truth.SIZE, 0)

    absent = {"model_on_gpu_ratio", "peak_vram_bytes", "output_token_energy_joules"}
    assert not absent & record["metrics"].keys()
    assert absent <= record["params"]["withheld"].keys()
    assert "stayed idle" in findings["cpu_offload"]
    assert "gpu_starved" not in findings


def test_a_lightly_loaded_gpu_gets_advice_for_inference(beside_a_gpu):
    record, findings = beside_a_gpu(truth.SIZE, 20)

    assert record["metrics"]["model_on_gpu_ratio"]["value"] == 1
    assert "One request at a time" in findings["gpu_starved"]


@pytest.mark.parametrize("flags", [(), ("--gpus=0",)])
def test_a_model_on_the_cpu_is_not_charged_another_jobs_gpu(beside_a_gpu, flags):
    record, findings = beside_a_gpu(0, 100, *flags)

    assert not [name for name in record["metrics"] if name.startswith(("gpu_", "output_token_en"))]
    assert "ran on the CPU" in findings["cpu_offload"]
