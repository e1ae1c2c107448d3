"""Token times from streams of a server that takes 100 ms to its first token, and 10 ms a token."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.findings import find, rule_inputs
from rigscope.workloads.serving.endpoints.generation import TokenReply
from rigscope.workloads.serving.findings import RULES
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.recorder import Recorder
from rigscope.workloads.serving.server_metrics import Reading, summarise_gauges
from tests.rig.fake_openai import event
from tests.rig.serving import figures_of, recorded

BETWEEN_TOKENS = {"tpot_seconds", "itl_seconds", "chunk_gap_seconds"}


def made(token):
    return 0.1 + 0.01 * token


def chunks(sizes, skip=0, word=" fox", field="content"):
    """Each is sent when its last token has been made."""
    ends = itertools.accumulate(sizes)
    return [(made(skip + end - 1), {field: word * n}) for n, end in zip(sizes, ends, strict=True)]


def measured(timed, tokens=64, reasoning=None, limit=0.008, count_tokens=None):
    """The figures and the findings' codes."""
    recorder, stream = Recorder(str), TokenReply(count_tokens)
    for moment, delta in timed:
        stream.read([moment, event({"choices": [{"delta": delta}]})])
    details = {"reasoning_tokens": reasoning}
    usage = tokens and {"completion_tokens": tokens, "completion_tokens_details": details}
    stream.read([event({"choices": [{"finish_reason": "length"}], "usage": usage})])
    row = recorded(recorder, Exchange(0, 0.0, b"", None, 64, stream, 0.0, timed[-1][0], 200), 0.0)
    run = figures_of([row], recorder.result, {"tpot": limit})
    metrics = run.metrics
    codes = {finding.code for finding in find(rule_inputs([], metrics, params=run.params), RULES)}
    return {name: stat.value for name, stat in metrics.items()}, codes - {"length_mismatch"}


def words_in(text):
    return len(text.split())


@pytest.mark.parametrize(
    ("timed", "more"),
    [
        (chunks([1] * 16, 48), {}),
        (chunks([1] * 16, 48), {"reasoning": 48}),
        (chunks([1] * 48, 16), {}),
        (chunks([1] * 16, 48, " morning"), {}),
        (chunks([1] * 16, 48, "你好"), {"reasoning": 48}),
        (chunks([4] * 4, 48), {"reasoning": 48}),
        (chunks([4] * 4, 48), {"count_tokens": words_in}),
    ],
)
def test_hidden_reasoning_is_left_out_of_the_time_per_token(timed, more):
    got, codes = measured(timed, **more)

    assert (got["tpot_seconds"], got["itl_seconds"]) == pytest.approx((0.01, 0.01))
    assert (got["output_tokens"], got["slo_attainment_ratio"]) == (64, 0)
    assert "ttft_seconds" not in got
    assert got["first_output_seconds"] == timed[0][0]
    assert codes == {"tokens_hidden"}


@pytest.mark.parametrize(
    ("timed", "tokens", "code"),
    [
        (chunks([4] * 4, 48), 64, "tokens_hidden"),
        (chunks([1], 63), 64, "tokens_hidden"),
        ([(0.73 + 14e-6 * n, {"content": " a"}) for n in range(64)], 64, "replies_buffered"),
        ([(0.73 + 14e-6 * n, {"content": " a"}) for n in range(64)], None, "replies_buffered"),
        ([(0.73 + 0.03 * (n > 2), {"content": " a"}) for n in range(64)], 64, "replies_buffered"),
        ([(0.13, {"content": " a"})] * 4, 4, "replies_buffered"),
        (chunks([4]), 4, "replies_buffered"),
        (chunks([64]), 64, "replies_buffered"),
        (chunks([64]), None, "tokens_uncounted"),
        (chunks([4] * 16), None, "tokens_uncounted"),
    ],
)
def test_what_cannot_be_timed_is_absent_with_the_reason_and_meets_nothing(timed, tokens, code):
    got, codes = measured(timed, tokens, limit=10)

    assert not BETWEEN_TOKENS & got.keys()
    assert got["slo_attainment_ratio"] == 0
    assert codes == {code}
    assert ("ttft_seconds" in got) == (code == "tokens_uncounted")
    assert ("output_tokens_per_second" in got) == (code != "tokens_uncounted")


@given(st.lists(st.integers(1, 8), min_size=8, max_size=60), st.booleans())
def test_speculative_decoding_is_measured(steps, has_an_event_a_token):
    timed = chunks(steps)
    if has_an_event_a_token:
        timed = [(at, {"content": " fox"}) for at, d in timed for _ in d["content"].split()]

    got, codes = measured(timed, sum(steps), limit=0.011)

    assert (got["tpot_seconds"], got["itl_seconds"]) == pytest.approx((0.01, 0.01))
    assert (got["ttft_seconds"], got["slo_attainment_ratio"]) == (timed[0][0], 1)
    assert not codes


@pytest.mark.parametrize(
    ("timed", "reasoning"),
    [
        (chunks([32, 32]), None),
        (chunks([1, 21, 21, 21]), None),
        (chunks([1, *[3] * 21], word="好"), None),
        (chunks([1] * 48, field="reasoning") + chunks([1] * 16, 48), 48),
        (chunks([1] * 64), 48),  # between <think> tags
        (chunks([1] * 8) + chunks([1] * 48, 8, "") + chunks([1] * 8, 56), None),  # special tokens
    ],
)
def test_other_honest_streams_are_measured(timed, reasoning):
    got, codes = measured(timed, reasoning=reasoning)

    assert got["tpot_seconds"] == pytest.approx(0.01)
    assert not codes


def test_replies_of_one_token_meet_no_tpot_objective():
    assert measured(chunks([1]), 1, limit=10)[0]["slo_attainment_ratio"] == 0


def queue(seconds, waiting):
    return Reading(seconds, {"server_waiting_requests": waiting, "server_running_requests": 1})


def test_a_slow_reading_of_the_queue_weighs_as_long_as_it_took():
    found, problem = summarise_gauges([queue(1, 0), queue(9, 20)], 10, 19)

    stat = found["server_waiting_requests"]
    assert (stat.value, stat.n, stat.max, problem) == (18, 2, 20, None)


@pytest.mark.parametrize(
    ("readings", "words"),
    [
        ([], "only 0% of the run"),
        ([queue(1, 20)], "only 10% of the run"),
        ([queue(9.5, 0)], "1.0 requests on average, while 19.0 were open"),
    ],
)
def test_readings_that_missed_the_queue_give_no_figure(readings, words):
    found, problem = summarise_gauges(readings, 10, 19)

    assert not found
    assert words in problem
