"""What Ollama says is checked against the client's clock and the GPUs."""

import pytest

from rigscope.run.context import RunContext
from rigscope.run.options import RunOptions
from rigscope.workloads.ollama.api import Chunk, Reply
from rigscope.workloads.ollama.client import Client
from rigscope.workloads.ollama.measure import measure
from rigscope.workloads.ollama.settings import OllamaSettings
from tests.rig import fake_ollama as truth
from tests.rig.processes import records_of, rigscope

PROMPT, OUTPUT = "prompt_tokens_per_second", "output_tokens_per_second"
PACED = ("ollama", "--no-push", "--output-tokens=35", "--repeats=2", "--interval=0.2")


@pytest.fixture
def measured(fake_ollama, monkeypatch, tmp_path):
    """A run on a made-up clock. Prompts really take 1/`speed` s a token, and replies 20 ms."""

    def run_with(speed=1000, batch=10**6, timed_share=1, network=0.0, queue=0.0):
        def generate(_, request):
            tokens, count = len(request["prompt"].split()), request["options"]["num_predict"]
            prompt, output = tokens / speed, 0.02 * (count - 1)
            last = Chunk(
                done=True,
                total_duration=round(1e9 * (queue + prompt + output)),
                prompt_eval_count=tokens,
                prompt_eval_duration=round(1e9 * min(tokens, batch) / speed),
                eval_count=count,
                eval_duration=round(1e9 * output * timed_share),
            )
            return Reply(last, network + queue + prompt, network + queue + prompt + output)

        monkeypatch.setattr(Client, "generate", generate)
        settings = OllamaSettings(model="alpha:latest", url=fake_ollama.url, prompt_tokens=2048)
        return measure(settings, RunContext.unrecorded(RunOptions(debug=True)))

    return run_with


@pytest.mark.parametrize("speed", [100, 10_000])
@pytest.mark.parametrize("network", [0, 0.2])
def test_a_server_that_times_only_the_last_batch(measured, speed, network):
    run = measured(speed, batch=512, network=network)

    assert run.repeats[PROMPT] == pytest.approx([speed] * 5, rel=0.01)
    assert run.sources[PROMPT] == "client_clock"
    assert "server_wait_seconds" not in run.repeats


def test_a_server_that_times_only_part_of_the_reply(measured):
    run = measured(timed_share=0.5)

    assert run.repeats[OUTPUT] == pytest.approx([50] * 5)
    assert (run.sources[OUTPUT], run.sources.get(PROMPT)) == ("client_clock", None)


@pytest.mark.parametrize("delay", [{"network": 0.3}, {"queue": 0.3}])
def test_a_delay_is_not_held_against_an_honest_server(measured, delay):
    run = measured(10_000, **delay)

    assert run.repeats[PROMPT] == pytest.approx([10_000] * 5)
    assert not {PROMPT, OUTPUT} & run.sources.keys()


def test_a_cached_template_gives_no_prompt_speed(fake_ollama):
    fake_ollama.keeps_template = True

    done = rigscope("ollama", "--no-push", "--prompt=Why is the sky blue?")

    assert "no figure for Prompt. The server had the template cached" in done.stdout
    assert PROMPT not in records_of("runs")[0]["metrics"]


@pytest.fixture
def beside_a_gpu(fake_ollama, fake_gpus):
    def run_with(size_vram, percent, *flags):
        fake_ollama.models, fake_ollama.size_vram = ["paced:1b"], size_vram
        env = fake_gpus | {"FAKENVML_GPUS": "1", "FAKENVML_UTIL": f"0:{percent}"}
        (record,) = records_of(*PACED, *flags, env=env)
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
