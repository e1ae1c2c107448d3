"""The telemetry table and its decoder, as runs and `analyze` use them."""

import json

import pytest

from rigscope.telemetry.lines import Line, fill, measured_lines
from rigscope.telemetry.summarise import summarise_nodes
from rigscope_exporter.probes.readings import Reading, Report, Sample
from tests.rig.experiments import analyze


def write(folder, seconds=range(11), number=float, line_end="\n", power=300):
    """A GPU whose utilisation in percent is the time in seconds, and a port that sends 1 GB/s."""
    lines = []
    for second in seconds:
        clock = {"monotonic": number(second)}
        gpu = {"index": 0, "uuid": "GPU-0", "gpu_util_pct": number(second), "power_w": power}
        line = {
            "source": "local",
            "hostname": "h",
            "wall_time": number(1.7e9 + second),
            "mark": {seconds[0]: "begin", seconds[-1]: "end"}.get(second),
            "gpus": [gpu | clock],
            "hcas": {"a/1": {"transmit_bytes": number(1e9 * second)} | clock},
        }
        lines.append(json.dumps(line | clock))
    (path := folder / "telemetry/n.jsonl").parent.mkdir()
    path.write_bytes(line_end.join(lines).encode())
    return path


def figures_of_both_readers(path):
    (run,) = summarise_nodes(measured_lines(path), 1)
    node = analyze(path.parent.parent)["nodes"]["n"]
    return [
        (100 * run.gpus[0].utilization_ratio, 8e-9 * run.ports[0].transmit_bytes_per_second),
        (node["gpu_util_pct_mean"], node["hcas"]["a/1"]["tx_gbps"]["mean"]),
    ]


@pytest.mark.parametrize(
    "form",
    [{}, {"line_end": "\r"}, {"number": str}, {"power": "[N/A]"}, {"power": 10**30}],
    ids=["clean", "cr", "numbers-as-text", "unknown-value", "impossible-value"],
)
def test_every_line_is_read_however_it_was_saved(tmp_path, form):
    assert figures_of_both_readers(write(tmp_path, **form)) == [pytest.approx((5.5, 8))] * 2


def test_a_gap_of_over_twenty_seconds_is_left_out(tmp_path):
    path = write(tmp_path, [0, 1, 2, 47, 48])

    assert figures_of_both_readers(path) == [pytest.approx(((1 + 2 + 48) / 3, 8))] * 2


def test_a_number_that_cannot_be_read_is_named_and_the_rest_of_its_line_is_kept(tmp_path):
    write(tmp_path, power="300,5")

    summary = analyze(tmp_path)

    assert "n.jsonl, lines 1, 2, 3, 4, 5 and 6 more: a value was left out" in summary["warnings"][0]
    assert summary["nodes"]["n"]["gpu_util_pct_mean"] == 5.5
    assert summary["nodes"]["n"]["gpu_power_w_mean"] is None


def test_samples_are_found_by_label_name_whatever_the_order_of_labels():
    samples = [
        Sample("gpu_clock_hertz", 1e9, {"other": "sm", "clock": "memory"}),
        Sample("gpu_clock_hertz", 2e9, {"other": "x", "clock": "sm"}),
        Sample("gpu_ecc_errors_total", 3, {"other": "x", "type": "uncorrected"}),
        Sample("gpu_xid_errors_total", 1, {"other": "x", "xid": "79"}),
    ]
    snapshot = {"nvidia": Report("ok", "", 0, [Reading({"gpu": "0", "uuid": "u"}, 0, samples)])}

    (gpu,) = fill(Line("node", "h", 0, 0), snapshot).gpus

    assert (gpu.sm_clock_mhz, gpu.ecc_uncorrected, gpu.xids) == (2000, 3, {"79": 1})
