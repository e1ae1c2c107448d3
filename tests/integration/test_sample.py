"""`rigscope sample`, on stand-in hardware."""

import json
import signal

import pytest

from rigscope.tools.sample.recording import samples
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.probes.base import ProbeSettings
from tests.rig import fakesys
from tests.rig.commands import in_process
from tests.rig.experiments import analyze
from tests.rig.processes import COMMANDS, REPOSITORY, eventually, rigscope, running

GPU_FIELDS = "index timestamp gpu_util_pct memory_used_mib power_w sm_clock_mhz pcie_gen pcie_width"
COUNTERS = "port_xmit_data port_rcv_data port_xmit_wait port_rcv_errors port_xmit_discards"


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_every_line_has_the_raw_counters(tmp_path, fake_gpus, sysfs):
    flags = (
        "--out",
        tmp_path / "n.jsonl",
        "--interval",
        0.05,
        "--duration",
        0.5,
        "--path.sysfs",
        sysfs,
    )

    rigscope("sample", *flags, env=fake_gpus)

    lines = lines_of(tmp_path / "n.jsonl")
    folder = sysfs / "class/infiniband/mlx5_1/ports/1/counters"
    for line in lines:
        assert [gpu["index"] for gpu in line["gpus"]] == list(range(8))
        assert set(GPU_FIELDS.split()) <= line["gpus"][7].keys()
        for name in COUNTERS.split():
            assert line["hcas"]["mlx5_1"][name] == int((folder / name).read_text())
    assert 1 <= len(lines) <= 11


def test_a_slow_reader_skips_samples_and_does_not_drift():
    class Clock:
        now = 0.0

        def sleep(self, seconds):
            self.now += seconds

        def monotonic(self):
            return self.now

        time = monotonic

    clock, times = Clock(), []

    for tick, line in samples(ProbeSettings(), 1, 7, lambda _: None, clock):
        times.append(json.loads(line)["monotonic"])
        clock.sleep(2.7 if tick == 2 else 0.3)

    assert times == pytest.approx([0, 1, 2, 5, 6, 7])


def test_a_killed_recording_is_added_to_and_analyze_reads_both(tmp_path, fake_gpus, sysfs):
    path = tmp_path / "run/telemetry/node.jsonl"
    command = [
        COMMANDS / "rigscope",
        "sample",
        "--out",
        path,
        "--interval=0.1",
        "--path.sysfs",
        sysfs,
    ]

    def count():
        return path.exists() and path.read_bytes().count(b"\n")

    with running(command, tmp_path / "log", fake_gpus):
        eventually(lambda: count() >= 3)
    path.write_bytes(first := path.read_bytes() + b'{"wall_ti')
    fakesys.advance(sysfs, 1000)  # while nobody was recording
    with running(command, tmp_path / "log", fake_gpus) as process:
        eventually(lambda: count() >= first.count(b"\n") + 4)
        fakesys.advance(sysfs, 1002)
        seen = count()
        eventually(lambda: count() >= seen + 12)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130

    node = analyze(tmp_path / "run")["nodes"]["node"]
    assert path.read_bytes().startswith(first)
    assert node["samples"] == count() - 1
    assert [hca["tx_bytes"] for hca in node["hcas"].values()] == [2e9, 4e9]
    assert len(node["active"]["gpus"]) == 8


def test_a_place_that_cannot_be_written():
    with pytest.raises(UsageError, match="Choose another --out"):
        in_process("sample", "--out", REPOSITORY / "README.md/x")
