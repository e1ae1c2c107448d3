"""`rigscope ollama` against a stand-in server with known speeds and planted faults."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from rigscope.servers.locality import remote_host
from rigscope_exporter.common.errors import UsageError
from tests.rig import fake_ollama as truth
from tests.rig.commands import in_process
from tests.rig.processes import COMMANDS, eventually, free_port, http, rigscope, running
from tests.rig.workloads import records_in_process

SMALL = ("ollama", "--no-push", "--output-tokens=20", "--repeats=3")


def values(record):
    return {metric: stat["value"] for metric, stat in record["metrics"].items()}


@pytest.mark.parametrize("prompt", [(), ("--prompt=Why is the sky blue?",)])
def test_the_figures_are_the_true_ones_despite_the_cache(fake_ollama, prompt):
    (record,) = records_in_process(*SMALL, *prompt)

    assert values(record)["output_tokens_per_second"] == truth.OUTPUT_TOKENS_PER_SECOND
    speed = record["metrics"]["prompt_tokens_per_second"]
    assert speed["max"] == pytest.approx(truth.PROMPT_TOKENS_PER_SECOND, rel=0.01)
    assert values(record)["load_seconds"] == truth.COLD_LOAD_SECONDS
    # The stand-in has no processes to measure, so memory is the API's estimate, marked as such.
    assert values(record)["peak_vram_bytes"] == truth.SIZE_VRAM
    assert values(record)["peak_ram_bytes"] == truth.SIZE - truth.SIZE_VRAM
    assert values(record)["model_on_gpu_ratio"] == 0.75
    assert record["sources"]["peak_ram_bytes"] == record["sources"]["peak_vram_bytes"] == "api"
    assert fake_ollama.loaded == {}


def test_models_fail_alone_each_with_its_reason(fake_ollama):
    fake_ollama.models = ["brief:1b", "huge:1t", "slow:1b", "think:1b"]
    fake_ollama.faults = {"brief:1b": ["early_stop"] * 9, "slow:1b": ["trickle"]}

    records = records_in_process(*SMALL, "--timeout=2", *fake_ollama.models, status=1)

    errors = {record["subject"]: record.get("error") for record in records}
    assert [record["status"] for record in records] == ["failed"] * 3 + ["ok"]
    assert "0 of 3 samples were valid (early stop)" in errors["brief:1b"]
    assert "requires more system memory" in errors["huge:1t"]
    assert "timed out after 2 s" in errors["slow:1b"]
    assert records[-1]["metrics"]["ttft_seconds"]["n"] == 3
    assert fake_ollama.loaded == {}


def test_a_mistyped_model_is_a_usage_error_and_no_run(fake_ollama, data_dir):
    with pytest.raises(UsageError, match=r"alpah is not installed\. Did you mean alpha:latest"):
        in_process(*SMALL, "alpha", "alpah")

    assert not data_dir.exists()


def test_options_are_swept_and_name_the_case(fake_ollama):
    sweep = ("--option", "num_thread=1,2", "--option=use_mmap=False", "--option=num_ctx=4096,1024")

    records = records_in_process(*SMALL, *sweep)

    assert [
        record["case"].removesuffix(",output=20,prompt=512,use_mmap=false") for record in records
    ] == [
        "num_thread=1",  # 4096 is the usual context, so its case is that of a run without it
        "num_ctx=1024,num_thread=1",
        "num_thread=2",
        "num_ctx=1024,num_thread=2",
    ]
    assert [record["params"]["server"]["threads"] for record in records] == [1, 1, 2, 2]
    sent = [body["options"] for _, body in fake_ollama.requests if body and "prompt" in body]
    assert {(o["num_thread"], o["num_ctx"], o["use_mmap"]) for o in sent} == {
        (threads, context, False) for threads in (1, 2) for context in (4096, 1024)
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--option num_threads=2", "Did you mean num_thread"),
        ("--option num_thread=two", "whole numbers for num_thread"),
        ("--option num_thread=1,,2", "NAME=VALUE"),
        ("--option num_predict=5", "--output-tokens"),
        ("--option num_ctx=4", "num-ctx"),
        ("--option num_ctx=512 --num-ctx 1024", "not both"),
    ],
)
def test_an_option_that_cannot_be_right_is_refused(flags, message):
    with pytest.raises(UsageError, match=message):
        in_process(*SMALL, *flags.split())


def test_embedding_and_cloud_models_are_skipped_with_a_reason(fake_ollama):
    fake_ollama.models = ["alpha:latest", "embed:latest", "far:120b"]

    done = in_process(*SMALL, "--json")

    assert [record["subject"] for record in json.loads(done.stdout)] == ["alpha:latest"]
    assert "Skipping embed:latest: it is an embedding model" in done.stderr
    assert "Skipping far:120b: it is a cloud model" in done.stderr
    assert "far:120b" not in [body["model"] for _, body in fake_ollama.requests if body]


def test_with_no_model_it_suggests_one_and_pulls_nothing(fake_ollama):
    fake_ollama.models = []

    with pytest.raises(UsageError, match="ollama pull"):
        in_process(*SMALL)

    assert [path for path, _ in fake_ollama.requests] == ["/api/tags"]


def test_several_values_make_several_cases(fake_ollama):
    sweep = ("--prompt-tokens", 16, 5000, 9000, "--output-tokens", 8)

    records = records_in_process("ollama", "ALPHA", "alpha:latest", "--no-push", *sweep, status=1)

    assert [(r["case"], r["params"].get("num_ctx")) for r in records] == [
        ("output=8,prompt=16", 4096),
        ("output=8,prompt=5000", 8192),
        ("output=8,prompt=9000", None),
    ]
    lengths = [values(record)["request_tokens"] for record in records[:2]]
    assert lengths == pytest.approx([16, 5000], abs=1)
    assert "holds only 8192" in records[2]["error"]
    assert len({record["group_id"] for record in records}) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_keeps_what_it_measured(fake_ollama, tmp_path, number):
    fake_ollama.models = ["alpha:latest", "never:1b"]
    fake_ollama.faults["alpha:latest"] = [None, None, None, "trickle"]
    command = [COMMANDS / "rigscope", *SMALL, "--json"]
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    hear = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}

    with running(command, tmp_path / "log", stdout=subprocess.PIPE, **hear) as process:
        assert fake_ollama.stalling.wait(60)
        for _ in range(5):  # an impatient user
            process.send_signal(number)
            time.sleep(0.002)
        (record,) = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, record["status"]) == (130, "interrupted")
    assert record["metrics"]["output_tokens_per_second"]["n"] == 2
    assert records_in_process("runs") == [record]
    assert fake_ollama.loaded == {}


def test_a_password_in_the_url_is_in_no_file_or_output(fake_ollama, data_dir, dead_url):
    good, dead = (url.replace("//", "//me:hunter2@") for url in (fake_ollama.url, dead_url))

    outputs = [
        in_process(*SMALL, "--json", "--url", good),
        rigscope(*SMALL, "--url", dead, status=2),
    ]

    texts = [path.read_text() for path in data_dir.rglob("*") if path.is_file()]
    assert "hunter2" not in "".join(texts + [done.stdout + done.stderr for done in outputs])


def test_a_failed_run_exits_1_even_when_nobody_reads_its_output(fake_ollama):
    reading, writing = os.pipe()
    os.close(reading)
    fake_ollama.models.append("huge:1t")
    command = [COMMANDS / "rigscope", *SMALL, "huge:1t", "alpha"]

    status = subprocess.run(command, stdout=writing, stderr=writing, check=False).returncode

    os.close(writing)
    assert (status, len(records_in_process("runs"))) == (1, 2)


def test_a_tunnel_is_not_local(tmp_path):
    (tmp_path / "ssh").symlink_to(shutil.which(sys.executable))
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [tmp_path / "ssh", "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, port]

    with running(command, tmp_path / "log"):
        eventually(lambda: http("GET", url).ok)
        assert remote_host(url) == f"forwarded-port-{port}"
