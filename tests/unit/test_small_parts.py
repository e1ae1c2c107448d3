"""Statistics, units and the redactor."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.stats.repeats import summarise
from rigscope_exporter.common.redact import redact, redact_text
from rigscope_exporter.records.units import format_quantity


def test_the_interval_is_students():
    stat = summarise([10, 12, 14, 16, 18])

    margin = 2.776 * math.sqrt(10) / math.sqrt(5)  # t for 4 degrees of freedom, from a table
    assert (stat.ci_low, stat.ci_high) == pytest.approx((14 - margin, 14 + margin), abs=1e-3)


def test_the_interval_holds_the_truth_19_times_in_20():
    chance = random.Random(1)
    stats = [summarise([chance.gauss(100, 5) for _ in range(4)]) for _ in range(4000)]

    assert sum(s.ci_low <= 100 <= s.ci_high for s in stats) / 4000 == pytest.approx(0.95, abs=0.01)


def test_one_value_claims_no_spread():
    stat = summarise([3.0])

    assert (stat.value, stat.n, stat.stdev, stat.ci_low) == (3, 1, None, None)


@given(st.lists(st.floats(0, 1e12), min_size=2, max_size=30))
def test_a_summary_agrees_with_numpy(values):
    stat = summarise(values)

    expected = (np.mean(values), np.std(values, ddof=1), np.median(values))
    assert (stat.value, stat.stdev, stat.p50) == pytest.approx(expected, abs=1e-2)
    assert 0 <= stat.ci_low <= stat.value <= stat.ci_high


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.04567, "seconds", "45.7 ms"),
        (99.97, "seconds", "100 s"),
        (3 * 2**30, "bytes", "3.00 GiB"),
        (32e9, "bytes/s", "32.0 GB/s"),
        (16500.4, "tokens/s", "16500 tok/s"),
        (0.75, "ratio", "75%"),
        (0.996, "ratio", "99.6%"),
        (0, "number", "0"),
    ],
)
def test_figures_read_well(value, unit, text):
    assert format_quantity(value, unit) == text


@pytest.mark.parametrize(
    "secret",
    [
        "http://me:hunter2@host/",
        "http://me:a@hunter2@host/",
        "http://host/?x=1&api_key=hunter2&y=2",
        "http://host/a?key=hunter2",
        "http://me:a/hunter2@host/",
        "Config(api_key='hunter2 x', b=1)",
        "url=http://host/?token=hunter2",
        {"env": [{"name": "HF_TOKEN", "value": "hunter2"}]},
        [("x-api-key", "hunter2")],
        ["vllm", "--api-key", "one", "hunter2", "--tp", "2"],
        "--api-key one hunter2 --tp 2",
        "Authorization: Basic hunter2",
        "X-Api-Key: hunter2",
        "api_key = hunter2",
        r"{\"api_key\": \"hunter2\"}",
        "password=a;hunter2",
        "https://blob/x?sv=1&sig=hunter2",
        "redis://:a/hunter2@host",
        "postgres://me:123/hunter2@host",
        "-----BEGIN EC PRIVATE KEY-----\nhunter2",
        "HF_TOKEN=hunter2==",
        "Authorization: Bearer hunter2hunter2",
        "use sk-hunter2hunter2hunter2",
        {"accessToken": "hunter2"},
        {"a": [{"DB_PASSWORD": {"b": "hunter2"}}]},
    ],
)
def test_secrets_are_masked(secret):
    assert "hunter2" not in str(redact(secret))


def test_what_only_resembles_a_secret_is_kept():
    harmless = {
        "prompt_tokens": 512,
        "tokenizer": "gpt2",
        "num_key_value_heads": 8,
        "time_to_first_token": 0.2,
        "eos_token_id": [1, 2],
        "NCCL_IB_PKEY": "0xffff",
        "image": "ollama:latest@sha256:abc",
        "key": "key=value",
        "joules_per_token": 1,
        "author": "a@b.example",
        "case": "output=128,prompt=512",
        "url": "http://host/a@b",
        "argv": ["train.py", "--max-tokens", "5", "--lr", "x"],
    }

    assert redact(harmless) == harmless


@given(st.text("ab:/@=&_ keytoken", max_size=40))
def test_masking_twice_changes_nothing_more(text):
    assert redact_text(redact_text(text)) == redact_text(text)
