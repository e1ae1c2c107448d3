import codecs
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.options import load_config, mistyped_variables

CLEAN = "# Settings\nhostname: nœud\nsample:\n  interval: 2\nno-collector.hca: true\n"


def from_file(folder, data, *flags, **environ):
    path = folder / "settings.yml"
    path.write_bytes(data)
    return load_config([f"--config.file={path}", *flags], environ)


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    data = b"hostname: file\nsample.interval: 3\nresults: {max-runs: 7}\n"
    environ = {"RIGSCOPE_HOSTNAME": "variable", "RIGSCOPE_SAMPLE_INTERVAL": "2"}

    config = from_file(tmp_path, data, "--hostname=flag", **environ)

    assert (config.hostname, config.sample_interval, config.results_max_runs) == ("flag", 2, 7)
    assert config.web_listen_address == ("127.0.0.1", 24835)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.replace("hostname", "Hostname").replace("true", "TRUE").encode(),
        CLEAN.replace("no-collector", "no_collector").encode(),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, data):
    config = from_file(tmp_path, data)

    assert (config.hostname, config.sample_interval) == ("nœud", 2)
    assert config.disabled_probes == ("hca",)


@pytest.mark.parametrize(
    ("text", "seconds"), [("2", 2), ("500ms", 0.5), ("1.5 Min", 90), (".5h", 1800)]
)
def test_a_time_may_have_its_unit(text, seconds):
    assert load_config([f"--sample.interval={text}"], {}).sample_interval == seconds


def test_a_mistyped_variable_is_named_and_the_runners_are_not():
    names = (
        "RIGSCOPE_EXPECT_GPU",
        "RIGSCOPE_PUSH_URL",
        "RIGSCOPE_DATA_DIR",
        "RIGSCOPE_HOSTNAME",
        "HOSTNAME",
    )

    (warning,) = mistyped_variables(dict.fromkeys(names, "8"))

    assert warning.endswith("Did you mean RIGSCOPE_EXPECT_GPUS?")


def _alias_bomb():
    lines = ["l0: &l0 {}"]
    for level in range(1, 7):
        keys = ", ".join(f"k{key}: *l{level - 1}" for key in range(30))
        lines.append(f"l{level}: &l{level} {{{keys}}}")
    return "\n".join(lines).encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"sample: {intervall: 2}", "Did you mean sample.interval?"),
        (b"sample.interval: nan", "a number from 0.05"),
        (b"web.listen-address: 24835", "HOST:PORT"),
        (b"path.sysfs: /no/such/folder", "a folder that exists"),
        (b"hostname: a\nhostname: b", "set twice"),
        (b"hostname: [a", "not valid YAML"),
        (b"just text", "line 1"),
        (b"a: &a {b: *a}", "line 1"),
        (_alias_bomb(), "over 1000 settings"),
        (b"#" * 70_000, "over 64 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_cause_and_fix(tmp_path, data, message):
    with pytest.raises(UsageError) as caught:
        from_file(tmp_path, data)

    assert message in str(caught.value)


@given(st.text("hostname: -[]{}&*?!|>'\"\n\t#1é", max_size=30))
def test_any_file_loads_or_is_refused(tmp_path, text):
    with suppress(UsageError):
        assert from_file(tmp_path, text.encode()).hostname
