"""What `rigscope watch` records of a command line, and what it keeps to itself."""

import hashlib
import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.workloads.watch.identity import identify, program_of
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.probes.inventory.software import tuning_variables
from tests.rig.processes import REPOSITORY
from tests.rig.secret_arguments import LEAKS


def identity(line, folder, *, keep_values=False):
    return identify(shlex.split(line), folder, keep_values=keep_values)


def plain_digest(words):
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:8]


@pytest.mark.parametrize(("arguments", "recorded"), LEAKS.items())
def test_a_secret_of_any_shape_is_left_out(arguments, recorded, tmp_path):
    assert identity(f"true {arguments}", tmp_path).words == ["true", *shlex.split(recorded)]


@given(
    st.from_regex(r"[a-zA-Z]{0,6}[Qq]z[\w+/.:@!]{4,12}Z={0,2}", fullmatch=True),
    st.sampled_from(["{}", "--x={}", "--x {}", "-x{}", "-x {}", "A={}", "sh -c 'a {}'"]),
)
def test_an_unknown_word_is_never_recorded(tmp_path_factory, secret, form):
    found = identity(f"true {form.format(secret)}", tmp_path_factory.getbasetemp())

    assert "qz" not in " ".join(found.words).lower()


@pytest.mark.parametrize(
    "line",
    [
        "python train.py --epochs 10 --lr 3e-4 --seed 1234 --bf16 --max-tokens 4096 lr=0.1",
        "python3 -m torch.distributed.run --nproc_per_node=8 a/b.py --config conf/a.yaml",
        "env CUDA_VISIBLE_DEVICES=0,1 /opt/v/bin/python x.py --device cuda:0 --model llama3.2:3b",
        "llama-bench -m m.gguf -ngl 99 -p 512",
        "sh -c 'make -j8 && sleep 3600'",
    ],
)
def test_a_harmless_command_is_whole_and_the_same_case_everywhere(line, tmp_path):
    words = shlex.split(line)

    assert identity(line, tmp_path) == (words, plain_digest(words))


def test_a_released_run_keeps_its_case(tmp_path):
    path = REPOSITORY / "tests/data/released/runs/20261225T132425-203f2d/run.json"
    old = json.loads(path.read_text())

    new = identify(old["params"]["command"], tmp_path, keep_values=False)

    assert old["case"] == f"command={new.digest}"


def test_the_case_tells_commands_apart_and_confirms_no_guess(tmp_path, monkeypatch):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"

    first = identity("true fast --api-key a", here).digest

    assert first == identity("true fast --api-key b", here).digest
    assert first != identity("true slow --api-key a", here).digest
    assert first != identity("true fast --api-key a", elsewhere).digest
    assert first != plain_digest(["true", "fast", "--api-key", "***"])
    assert (here / "case-key").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("RIGSCOPE_CASE_KEY", "0123456789abcdef")
    assert identity("true fast", here) == identity("true fast", elsewhere)
    monkeypatch.setenv("RIGSCOPE_CASE_KEY", "short")
    with pytest.raises(UsageError, match="RIGSCOPE_CASE_KEY must hold"):
        identity("true fast", here)


def test_a_long_command_is_marked_as_cut_and_its_end_still_counts(tmp_path):
    one, other = (identity("true" + " 1" * 300 + end, tmp_path) for end in (" 2", " 3"))

    assert one.words[-1] == "<cut>"
    assert one.digest != other.digest


@pytest.mark.parametrize("title", ["worker -u me:hunter", "A=hunter worker"])
def test_a_whole_line_in_the_first_word(title, tmp_path):
    assert "hunter" not in str(identify([title], tmp_path, keep_values=False))
    assert "hunter" not in program_of([title])


def test_a_webhook_is_masked_in_free_text_and_a_models_address_is_not():
    model = "https://hub.example/meta-llama/Meta-Llama-3-8B-Instruct"

    assert redact_text(model) == model
    assert redact_text("https://h.example/T0/" + "aB3" * 8) == "https://h.example/T0/***"


def test_a_variable_that_holds_a_command_line_is_masked():
    found = tuning_variables({"SGLANG_ARGS": "-u a:b", "NCCL_IB_HCA": "^mlx5_0:1,mlx5_1"})

    assert found == {"SGLANG_ARGS": "***", "NCCL_IB_HCA": "^mlx5_0:1,mlx5_1"}


def test_record_command_keeps_all_but_the_recognised_secrets(tmp_path):
    words = ["true", "fast", "--api-key", "***"]

    found = identity("true fast --api-key hunter", tmp_path, keep_values=True)

    assert found == (words, plain_digest(words))
