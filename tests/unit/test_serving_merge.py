"""A load that is split into parts and merged gives the same result as the whole load."""

import functools

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigscope.workloads.serving.endpoints.generation import TokenReply
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.recorder import Recorder
from rigscope.workloads.serving.load.result import ALL_REFUSED, SERVER_LOST, LoadResult
from tests.rig.fake_openai import event
from tests.rig.serving import figures_of, recorded


def exchange(number, status, gaps):
    reply, now = TokenReply(None), number + 0.01
    if status == 200:
        for gap in gaps:
            now += gap
            reply.read([now, event({"choices": [{"text": "a"}]})])
        reply.read([b"data: [DONE]\n\n"])
    else:
        reply.read([event({"error": f"number {number}"})])
    return Exchange(number, number, b"", 8, len(gaps), reply, number, now, status)


def figures(rows, load):
    results = figures_of(rows, load, {"ttft": 0.05})
    stats = results.metrics | {"lag": load.lag.stat(counted=False)}
    return {
        (metric, name): value
        for metric, stat in stats.items()
        for name, value in msgspec.structs.asdict(stat).items()
        if value is not None
    }


REQUEST = st.tuples(
    st.integers(0, 2),  # the part that sends it
    st.sampled_from([200, 200, 429, 500]),
    st.lists(st.floats(0.001, 0.1), min_size=1, max_size=5),
)


@settings(max_examples=30)
@given(st.lists(REQUEST, min_size=1, max_size=12), st.permutations(range(3)))
def test_parts_merge_into_the_whole_in_any_order(requests, order):
    whole, parts = Recorder(str), [Recorder(str) for _ in range(3)]
    rows = {recorder: [] for recorder in (whole, *parts)}
    for number, (part, status, gaps) in enumerate(requests):
        for recorder in (whole, parts[part]):
            rows[recorder].append(recorded(recorder, exchange(number, status, gaps), 0.0))
            recorder.result.lag.add(gaps)

    merged = functools.reduce(LoadResult.merge, [parts[place].result for place in order])

    got = figures([row for place in order for row in rows[parts[place]]], merged)
    # Only the order in which floating-point numbers are added differs.
    assert got == pytest.approx(figures(rows[whole], whole.result), rel=1e-12, abs=1e-8)


def test_counts_add_up_and_the_worst_of_the_rest_is_kept():
    one = LoadResult(unsent=1, resent=2, seconds=9, cpu_ratio=0.1, stop=ALL_REFUSED)
    two = LoadResult(unsent=3, resent=4, paused_until_seconds=5, cpu_ratio=0.9, stop=SERVER_LOST)
    two.lag.add([0.5])

    for merged in (one.merge(two), two.merge(one)):
        assert (merged.unsent, merged.resent, merged.cpu_ratio) == (4, 6, 0.9)
        assert (merged.seconds, merged.paused_until_seconds, merged.stop) == (9, 5, SERVER_LOST)
    assert one.lag.stat() is None
