"""Measuring a stand-in Ollama that has known speeds and planted faults, without telemetry."""

import pytest

from rigscope.run.context import RunContext
from rigscope.run.options import RunOptions
from rigscope.servers.ollama.api import Chunk, Reply
from rigscope.servers.ollama.client import Client
from rigscope.workloads.ollama.measure import measure
from rigscope.workloads.ollama.settings import OllamaSettings
from tests.rig import fake_ollama as truth

PROMPT, OUTPUT = "prompt_tokens_per_second", "output_tokens_per_second"


@pytest.fixture(autouse=True)
def _without_waiting_for_unloads(monkeypatch):
    monkeypatch.setattr("rigscope.workloads.ollama.loading._POLL_SECONDS", 0)


def measure_alpha(server, **more):
    settings = OllamaSettings(model="alpha:latest", url=server.url, **more)
    return measure(settings, RunContext.unrecorded(RunOptions(debug=True)))


def test_the_mlx_runner_times_its_first_token_too(fake_ollama):
    fake_ollama.format = "safetensors"

    run = measure_alpha(fake_ollama, prompt_tokens=512, output_tokens=8, repeats=1)

    assert run.repeats[OUTPUT] == pytest.approx([truth.OUTPUT_TOKENS_PER_SECOND])


@pytest.mark.parametrize(
    "fault",
    ["early_stop", "cut_short", "server_error", "truncated", "wrong_length", "reloaded", "queued"],
)
def test_an_invalid_sample_is_left_out_counted_and_replaced(fake_ollama, fault):
    fake_ollama.faults["alpha:latest"] = [None, None, fault]

    run = measure_alpha(fake_ollama, prompt_tokens=512, output_tokens=20, repeats=3)

    assert run.status == "ok"
    assert run.repeats[OUTPUT] == [truth.OUTPUT_TOKENS_PER_SECOND] * 3
    assert run.params["invalid_samples"] == {fault: 1}
    assert run.value("invalid_samples") == 1


@pytest.fixture
def measured(fake_ollama, monkeypatch):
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
        return measure_alpha(fake_ollama, prompt_tokens=2048)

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
