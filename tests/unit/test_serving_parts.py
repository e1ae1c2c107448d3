"""The load generator's parsers and arithmetic."""

import json
import math
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.stats.distributions import Histogram, distribution
from rigscope.stats.series import Series
from rigscope.workloads.serving.endpoints.generation import TokenReply
from rigscope.workloads.serving.endpoints.stream import Stream
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.recorder import Recorder
from rigscope.workloads.serving.search import search
from rigscope.workloads.serving.server_metrics import parse_scrape
from rigscope.workloads.serving.tally import Concurrency
from tests.rig.fake_openai import event
from tests.rig.processes import REPOSITORY
from tests.rig.serving import recorded

CAPTURES = REPOSITORY / "tests/data/openai"


def row_of(pieces):
    recorder, stream = Recorder(str), TokenReply(None)
    stream.read(pieces)
    return recorded(recorder, Exchange(0, 0.0, b"", None, 9, stream, sent_at=0.0, status=200), 0.0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llama_chat", ("ok", 2, 42, 2, 3)),  # its first event is a role
        ("llama_chat_no_usage", ("ok", 2, None, 2, 3)),
        ("llama_completions", ("ok", 2, 3, 1, 2)),
        ("ollama_v1_chat", ("ok", 2, 21, 1, 2)),
        ("ollama_v1_completions", ("ok", 2, 21, 1, 2)),
        ("ollama_v1_thinking", ("ok", 2, 18, 1, 2)),
        ("ollama_v1_immediate_eos", ("ok", 1, 24, 1, 1)),
        ("ollama_v1_midstream_error", ("cut", None, None, None, None)),
    ],
)
def test_real_servers_streams_with_one_event_a_second(name, expected):
    events = (CAPTURES / f"{name}.sse").read_bytes().split(b"\n\n")

    row = row_of(
        p for second, text in enumerate(events, 1) for p in (float(second), text + b"\n\n")
    )

    counts = (row.outcome, row.output_tokens, row.prompt_tokens)
    assert (*counts, row.ttft_seconds, row.e2e_latency_seconds) == expected


def test_tokens_with_no_text_take_their_time_too():
    """As under ignore_eos: 128 tokens at 20 ms and a second's stall, and only 40 can be seen."""
    recorder, stream = Recorder(str), TokenReply(None)
    for number in range(40):
        stream.read([0.1 + 0.02 * number + (number > 9), event({"choices": [{"text": "a"}]})])
    ending = {"choices": [{"finish_reason": "length"}], "usage": {"completion_tokens": 128}}
    stream.read([1.1 + 0.02 * 127, event(ending)])

    row = recorded(recorder, Exchange(0, 0.0, b"", None, 128, stream, sent_at=0.0, status=200), 0.0)

    gaps = recorder.result.token_gaps.stat()
    assert (row.tpot_seconds, row.e2e_latency_seconds) == pytest.approx((3.54 / 127, 3.64))
    assert (gaps.n, gaps.min, gaps.max) == pytest.approx((127, 0.02, 1.02))


def test_text_after_the_finish_reason_is_still_timed():
    ending = event({"choices": [{"text": "a", "finish_reason": "stop"}]})
    late = event({"choices": [{"text": "b"}], "usage": {"completion_tokens": 3}})

    assert row_of([1.0, ending, 2.0, late]).e2e_latency_seconds == 2


@given(
    st.lists(st.text('a \n\r"\\:é好😀\u2028\x85\0', min_size=1), min_size=1, max_size=8),
    st.sampled_from([b"\n\n", b"\r\n\r\n", b"\r\r", b"\n"]),
    st.integers(1, 50),
)
def test_a_stream_reads_the_same_wherever_it_is_cut(texts, ending, size):
    lines = [json.dumps({"choices": [{"text": text}]}, ensure_ascii=False) for text in texts]
    data = b"".join(
        b": hi" + ending + b"data:" + line.encode() + ending for line in [*lines, "[DONE]"]
    )
    stream = Stream(keeps_text=True)

    stream.read(data[start : start + size] for start in range(0, len(data), size))

    assert (stream.texts, stream.is_done, stream.error) == (texts, True, None)


@pytest.mark.parametrize(
    "fault",
    [
        event({"error": "boom"}),
        event({"object": "error", "message": "boom", "code": 500}),
        b'event: error\ndata: {"detail": "boom"}\n\n',
        b'error: {"message": "boom"}\n\n',
        b"data: boom\n\n",
    ],
)
def test_every_way_to_say_error_inside_a_stream(fault):
    row = row_of([1.0, event({"choices": [{"text": "a"}]}), fault, b"data: [DONE]\n\n"])

    assert row.outcome == "stream_error"
    assert "boom" in row.error


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from("choices delta content text usage completion_tokens error".split()),
            inner,
        )
    ),
)


@given(st.lists(JSON.map(event) | st.binary()))
def test_nonsense_is_never_a_success_without_an_ending(pieces):
    assert row_of(pieces).outcome != "ok"


@pytest.mark.parametrize("count", [0, 1, 40, 3000])
def test_peak_concurrency_is_exact_although_old_times_are_forgotten(count):
    random = np.random.default_rng(count)
    sent = random.integers(0, 400, count)
    ended = sent + random.integers(1, 30, count)
    concurrency = Concurrency()

    for place in ended.argsort():
        concurrency.add(sent[place], ended[place])
        concurrency.settle(ended[place] - 30)

    assert concurrency.peak() == max(sum((sent <= t) & (t < ended)) for t in range(430))


@pytest.mark.parametrize(("most_exact", "error"), [(5000, 0), (1000, 0.004)])
def test_a_series_agrees_with_the_values_themselves(most_exact, error):
    values = np.random.default_rng(1).lognormal(sigma=0.3, size=4321)
    series = Series(["all", "even", "none"], most_exact)

    for place, value in enumerate(values):
        series.add(place, [value, math.nan if place % 2 else value, math.nan])

    stats = series.stats()
    assert list(stats) == ["all", "even"]
    for stat, own in zip(stats.values(), (values, values[::2]), strict=True):
        exact = (len(own), own.mean(), own.min(), own.max())
        assert (stat.n, stat.value, stat.min, stat.max) == pytest.approx(exact, rel=1e-12)
        assert [stat.p50, stat.p90] == pytest.approx(np.percentile(own, [50, 90]), rel=error)
        assert 0.9 * own.mean() < stat.ci_low < own.mean() < stat.ci_high < 1.1 * own.mean()


@given(st.integers(0, 1100), st.integers(1, 64))
def test_the_search_comes_within_five_percent_in_few_steps(capacity, start):
    tried = []

    met, missed = search(start, 1024, lambda n: tried.append(n) or n <= capacity, whole=True)

    assert 0.95 * min(capacity, 1024) <= (met or 0) <= capacity
    assert (missed is None) == (capacity >= 1024)
    assert len(tried) == len(set(tried)) <= 16


@given(st.lists(st.floats(1e-5, 100), min_size=2))
def test_a_histogram_agrees_with_the_values_themselves(values):
    histogram = Histogram()
    histogram.add(values[:1])
    histogram.add(values[1:])

    stat = histogram.stat()

    assert (stat.n, stat.min, stat.max) == (len(values), min(values), max(values))
    assert stat.value == pytest.approx(statistics.fmean(values))
    assert stat.p50 == pytest.approx(sorted(values)[math.ceil(len(values) / 2) - 1], rel=0.001)
    assert distribution(values).p50 == pytest.approx(statistics.median(values))


def test_the_interval_holds_for_correlated_values():
    from scipy.signal import lfilter  # noqa: PLC0415

    series = 100 + lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(400, 300)))

    stats = list(map(distribution, series))

    assert 0.9 <= statistics.mean(s.ci_low <= 100 <= s.ci_high for s in stats) <= 0.98


def test_scrapes_of_llama_server_and_of_sglangs_ranks():
    ranks = [
        f'sglang:num_queue_reqs{{dp_rank="{d}",tp_rank="{t}"}} {d + 1}'
        for d in (0, 1)
        for t in (0, 1)
    ]

    assert parse_scrape((CAPTURES / "llama_metrics.txt").read_text())[
        "llamacpp:prompt_seconds_total"
    ] == [8.127]
    parts = [f'sglang:num_running_reqs{{priority="{p}"}} {n}' for p, n in (("", 8), (1, 5), (2, 3))]
    assert parse_scrape("\n".join(parts)) == {"sglang:num_running_reqs": [8]}
    assert parse_scrape("\n".join(ranks)) == {"sglang:num_queue_reqs": [1, 2]}
