"""The load generator against pacer's own record of what happened."""

import itertools
import json
import resource
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack

import pytest

from scripts.get_servers import MODEL_DIR, has_model
from tests.rig.commands import in_process
from tests.rig.delay_probe import DelayProbe
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS, eventually, running, unavailable
from tests.rig.serving import codes, figures, measure, rows_of, serve, serve_all

DIALECTS = [
    "",
    "--role-chunk",
    "--tokens-per-chunk 4",
    "--reasoning 12",
    "--reasoning 12 --reasoning-field reasoning --no-usage",
    "--crlf",
    "--no-space",
    "--comments",
    "--split-utf8",
    "--no-usage",
    "--continuous-usage",
    "--role-chunk --crlf --no-space --comments --split-utf8 --tokens-per-chunk 2 --reasoning 5",
]


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda flags="": stack.enter_context(pacer(tmp_path, *flags.split()))


@pytest.fixture
def slack_ms():
    """What a busy machine may have added. The tolerance does not depend on the client's figures."""
    with DelayProbe() as probe:
        yield lambda truth: 25 + 3 * probe.most_ms + 2 * truth["late_max_ms"]


@pytest.mark.parametrize(
    ("dialect", "endpoint"),
    [*((dialect, "chat") for dialect in DIALECTS), ("--split-utf8 --crlf", "completions")],
)
def test_every_dialect_gives_pacers_answer(start, slack_ms, dialect, endpoint):
    server = start(f"--ttft-ms 200 --itl-ms 20 {dialect}")
    flags = f"--endpoint {endpoint} --concurrency 4 --requests 4 --output-tokens 17"
    usage = {"include_usage": True, "continuous_usage_stats": True}

    record = measure(server, flags, "--extra-body", json.dumps({"stream_options": usage}))

    got, truth = figures(record), server.truth()
    slack = slack_ms(truth)
    assert (got["requests_ok"], got["output_tokens"]) == (truth["ok"], truth["tokens"]) == (4, 68)
    assert 0 <= 1000 * got["ttft_seconds"] - truth["ttft_ms"] < slack
    assert 1000 * got["e2e_latency_seconds"] == pytest.approx(truth["e2e_ms"], abs=slack)
    assert 1000 * got["tpot_seconds"] == pytest.approx(truth["tpot_ms"], abs=slack / 16)
    assert 1000 * got["itl_seconds"] == pytest.approx(truth["itl_ms"], abs=slack / 16)
    assert 1000 * got["chunk_gap_seconds"] == pytest.approx(truth["chunk_gap_ms"], abs=slack / 4)
    assert record["sources"]["output_tokens"] == ("chunks" if "--no-usage" in dialect else "usage")


@pytest.mark.parametrize(("tokens", "is_right"), [(1, True), (2, False)])
def test_a_paused_client_is_right_until_a_second_chunk_arrives(start, tokens, is_right):
    """The kernel keeps only the time of the latest bytes."""
    server = start("--ttft-ms 1000 --itl-ms 500")
    flags = f"--url={server.url} --requests=1 --warmup=0 --output-tokens={tokens} --no-push --json"

    with running(
        [COMMANDS / "rigscope", "serving", *flags.split()], "/dev/null", stdout=subprocess.PIPE
    ) as process:
        eventually(lambda: server.truth()["active"])
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: server.truth()["ok"])
        time.sleep(0.5)
        process.send_signal(signal.SIGCONT)
        (record,) = json.loads(process.stdout.read())

    error_ms = 1000 * rows_of(record)[0]["ttft_seconds"] - server.truth()["ttft_ms"]
    assert (abs(error_ms) < 300) == is_right
    assert "client_saturated" in codes(record)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--reasoning 48 --hide-reasoning --reasoning-usage", "tokens_hidden"),
        ("--reasoning 48 --hide-reasoning", "tokens_hidden"),
        ("--hold", "replies_buffered"),
    ],
)
def test_hidden_or_held_tokens_do_not_flatter(start, slack_ms, flags, code):
    server = start(f"--itl-ms 20 {flags}")

    record = measure(server, "--concurrency 3 --requests 3 --output-tokens 64 --slo tpot=8ms")

    got = figures(record)
    assert code in codes(record)
    assert got["slo_attainment_ratio"] == 0
    assert "ttft_seconds" not in got
    if code == "replies_buffered":
        assert "tpot_seconds" not in got
    else:
        slack = slack_ms(server.truth()) / 15
        assert 1000 * got["tpot_seconds"] == pytest.approx(20, abs=slack)


def test_without_usage_only_a_tokenizer_counts_chunks_of_several_tokens(start):
    if not has_model():
        unavailable("SmolLM2's tokenizer")
    server = start("--itl-ms 1 --no-usage --tokens-per-chunk 4 --reasoning 9")
    flags = "--requests 2 --output-tokens 33"

    counted = measure(server, flags, "--tokenizer", MODEL_DIR)
    guessed = measure(server, flags)
    table = in_process("serving", "--url", server.url, "--no-push", *flags.split()).stdout

    assert figures(counted)["output_tokens"] == 66
    assert counted["sources"]["tpot_seconds"] == "tokenizer"
    assert not {"output_tokens", "output_tokens_per_second"} & figures(guessed).keys()
    assert "tokens_uncounted" in codes(guessed) - codes(counted)
    assert "--tokenizer" in table


@pytest.mark.parametrize(
    ("fault", "fate", "cause"),
    [
        ("--fail-every 3", "failed", "http_500"),
        ("--fail-every 3 --fail-status 429", "failed", "http_429"),
        ("--cut-every 3", "cut", "cut"),
        ("--error-every 3", "error", "stream_error"),
    ],
)
def test_a_fault_is_a_failure_and_stays_out_of_the_figures(start, fault, fate, cause):
    server = start(f"--ttft-ms 20 --itl-ms 10 {fault}")

    record = measure(server, "--concurrency 2 --requests 9 --output-tokens 10", status="failed")

    got, truth = figures(record), server.truth()
    assert f"3 of 9 requests failed (3 {cause})" in record["error"]
    assert record["params"]["failures"] == {cause: truth[fate]}
    assert (got["requests_ok"], got["output_tokens"]) == (truth["ok"], truth["ok_tokens"])
    assert record["metrics"]["ttft_seconds"]["n"] == truth["ok"]
    assert record["metrics"]["itl_seconds"]["n"] <= 9 * truth["ok"]
    assert [row["outcome"] for row in rows_of(record)].count(cause) == 3


def test_failures_within_the_allowed_rate_leave_the_run_ok_but_miss_the_objectives(start):
    server = start("--ttft-ms 1 --itl-ms 1 --error-every 4")
    flags = "--requests 8 --output-tokens 4 --max-error-rate .25 --slo e2e=5min"

    record = serve(server, flags, status=1)

    assert record["status"] == "ok"
    assert figures(record)["slo_attainment_ratio"] == 0.75


def test_a_time_out_is_a_failure_with_no_latency(start):
    server = start("--ttft-ms 10 --itl-ms 60000")

    record = measure(server, "--requests 2 --timeout 0.3 --max-error-rate 1", status="failed")

    assert record["params"]["failures"] == {"timeout": 2}
    assert not {"ttft_seconds", "output_tokens_per_second"} & record["metrics"].keys()


def test_waiting_behind_a_stall_is_shown_and_counts_against_goodput(start, slack_ms):
    server = start("--ttft-ms 10 --itl-ms 1 --stall-ms 2000 --stall-at-ms 0")
    flags = "--rate 20 --arrival constant --concurrency 1 --requests 10 --output-tokens 2"

    record = measure(server, flags, "--slo", "ttft=1s")

    arrivals = [row["arrived_ns"] / 1e9 for row in server.requests()]
    waits = [arrival - arrivals[0] - place / 20 for place, arrival in enumerate(arrivals)]
    got, slack = figures(record), slack_ms(server.truth()) / 1000
    assert got["client_queue_seconds"] == pytest.approx(statistics.mean(waits), abs=slack)
    assert got["client_queue_seconds"] > 1.5
    assert got["goodput_requests_per_second"] == 0
    assert got["peak_concurrency"] == server.truth()["peak_concurrency"] == 1
    assert "load_held_back" in codes(record)


@pytest.mark.parametrize(
    ("arrival", "least_cv", "most_cv"),
    [("constant", 0, 0.01), ("poisson", 0.85, 1.15), ("bursty", 1.6, 2.6)],
)
def test_arrivals_have_their_rate_and_shape_whatever_the_replies(start, arrival, least_cv, most_cv):
    server = start("--ttft-ms 500")

    record = measure(
        server, f"--rate 300 --duration 1 --arrival {arrival} --seed 1 --output-tokens 1"
    )

    due = [row["due_at"] for row in rows_of(record)]
    gaps = [later - earlier for earlier, later in itertools.pairwise(due)]
    assert server.truth()["ok"] == len(due) == 300
    assert statistics.mean(gaps) == pytest.approx(1 / 300)
    assert least_cv <= statistics.stdev(gaps) * 300 <= most_cv
    assert all(row["sent_at"] >= row["due_at"] for row in rows_of(record))
    assert server.truth()["peak_concurrency"] > 1


def test_a_sweep_makes_a_run_for_each_value_and_leaves_the_warm_up_out(start):
    server = start("--ttft-ms 200 --itl-ms 1")

    records = serve_all(server, "--concurrency 2 6 --requests 6 --warmup 2 --prompt-tokens 40-60")

    assert [r["case"] for r in records] == [
        f"concurrency={n},output=128,prompt=40-60" for n in (2, 6)
    ]
    assert len({record["group_id"] for record in records}) == 1
    assert [figures(record)["peak_concurrency"] for record in records] == [2, 6]
    assert [figures(record)["requests_ok"] for record in records] == [6, 6]
    assert server.truth()["ok"] == 16
    lengths = [row["prompt_tokens"] for row in server.requests()]
    assert 40 <= min(lengths) < max(lengths) <= 60


def test_a_duration_stops_the_sending_and_lets_replies_finish(start):
    server = start("--ttft-ms 100 --itl-ms 1")

    record = measure(server, "--concurrency 3 --duration 0.5 --output-tokens 2")

    assert max(row["due_at"] for row in rows_of(record)) < 0.5
    assert figures(record)["requests_ok"] == server.truth()["requests"] >= 3


def test_it_holds_2000_streams_by_raising_its_own_file_limit(start):
    server = start("--ttft-ms 100 --stall-ms 600000 --stall-at-ms 0")
    flags = f"--url={server.url} --concurrency=2000 --warmup=0 --no-push --json".split()
    command = [
        "bash",
        "-c",
        'ulimit -Sn 256; exec "$@"',
        "-",
        COMMANDS / "rigscope",
        "serving",
        *flags,
    ]
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 2100

    with running(command, "/dev/null", stdout=subprocess.PIPE) as process:
        eventually(lambda: server.truth()["active"] == 2000)
        process.send_signal(signal.SIGINT)
        (record,) = json.loads(process.stdout.read())

        assert (process.wait(), record["status"]) == (130, "interrupted")


def test_a_hard_file_limit_is_named_with_its_fix(start):
    command = ["bash", "-c", 'ulimit -n 256; exec "$@"', "-", COMMANDS / "rigscope", "serving"]

    done = subprocess.run(
        [*command, f"--url={start().url}", "--concurrency=2000"], capture_output=True, check=False
    )

    assert done.returncode == 2
    assert b"ulimit -Hn" in done.stderr


def run_and_disturb(server, disturb):
    flags = f"--url={server.url} --concurrency=2 --duration=600 --output-tokens=2 --no-push --json"
    command = [COMMANDS / "rigscope", "serving", *flags.split()]
    with running(command, "/dev/null", stdout=subprocess.PIPE) as process:
        eventually(lambda: server.truth()["ok"] >= 8)
        disturb(process)
        (record,) = json.loads(process.stdout.read())
        return process.wait(), record


def test_a_frozen_client_says_so_and_ctrl_c_keeps_what_was_measured(start):
    def freeze(process):
        process.send_signal(signal.SIGSTOP)
        subprocess.run(["sleep", "1"], check=True)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)

    status, record = run_and_disturb(start("--ttft-ms 20"), freeze)

    assert (status, record["status"]) == (130, "interrupted")
    assert "client_saturated" in codes(record)
    assert figures(record)["requests_ok"] == len(rows_of(record)) - 1 >= 5


def test_a_search_whose_server_dies_has_no_result(start):
    server = start("--ttft-ms 20")
    flags = f"--url={server.url} --find-max --slo=e2e=5min --duration=1 --output-tokens=2 --no-push"

    with running(
        [COMMANDS / "rigscope", "serving", *flags.split()], "/dev/null", stdout=subprocess.PIPE
    ) as process:
        eventually(lambda: server.truth()["peak_concurrency"] == 2)
        server.process.kill()

        assert b"no result. The server was lost" in process.stdout.read()
        assert process.wait() == 1


def test_a_server_that_dies_ends_the_run(start):
    server = start("--ttft-ms 20")

    status, record = run_and_disturb(server, lambda _: server.process.kill())

    assert status == 1
    assert "stopped taking connections" in record["error"]
    assert figures(record)["requests_ok"] >= 7
