"""Figures and gates cover the GPUs that did the work."""

import msgspec
import pytest

from rigscope.findings import forbidden, rule_inputs
from rigscope.run.gates import Evidence, parse_gate
from rigscope.telemetry.lines import GpuLine, Line
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import GpuSelection, choose_gpus
from rigscope.telemetry.summary import GpuSummary, HealthSummary, NodeSummary
from rigscope.telemetry.visibility import CUDA, HIP, ROCR


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in (CUDA, HIP, ROCR):
        monkeypatch.delenv(name, raising=False)


def a_gpu(vendor, index, busy=0.0, **more):
    usual = {"uuid": f"GPU-{vendor}{index}", "memory_total_bytes": 24 << 30, "seconds": 9}
    return GpuSummary(index=index, vendor=vendor, utilization_ratio=busy, **usual | more)


def chosen(gpus, *selection, **more):
    places, reason = choose_gpus(gpus, GpuSelection(*selection, **more))
    return [gpus[place].uuid.removeprefix("GPU-") for place in places], reason


@pytest.mark.parametrize(
    ("variables", "indexes", "reason"),
    [
        ({HIP: "3"}, [3], HIP),
        ({ROCR: "5,GPU-amd2"}, [2, 5], ROCR),
        ({CUDA: "1"}, [1], CUDA),
        ({HIP: "2", CUDA: "1"}, [2], HIP),
        ({ROCR: "6,4,2", HIP: "1"}, [4], HIP),
        ({ROCR: "6,4,2", CUDA: "0,2"}, [2, 6], CUDA),
        ({ROCR: "6", HIP: "6"}, [], HIP),
        ({HIP: "1,-1,2"}, [1], HIP),
    ],
)
def test_amds_variables_compose(variables, indexes, reason):
    gpus = [a_gpu("amd", index) for index in range(8)]

    assert chosen(gpus, (), variables) == ([f"amd{index}" for index in indexes], reason)


@pytest.mark.parametrize("apu", [{"integrated": True}, {"memory_total_bytes": 512 << 20}])
@pytest.mark.parametrize(
    ("card_busy", "apu_busy", "selection", "expected"),
    [
        (1, 0, GpuSelection(), "nvidia0"),
        (1, 0.4, GpuSelection(), "nvidia0"),
        (0, 0.1, GpuSelection(), "nvidia0"),
        (0, 0.9, GpuSelection(), "amd0"),
        (0, 0.9, GpuSelection(("0",)), "nvidia0"),
        (1, 0, GpuSelection(("GPU-amd",)), "amd0"),
        (1, 0, GpuSelection((), {HIP: "0"}), "amd0"),
        (1, 0, GpuSelection((), {HIP: "-1"}), "nvidia0"),
        (1, 0, GpuSelection((), {ROCR: "0", CUDA: "0"}), "nvidia0"),
    ],
)
def test_a_card_and_an_integrated_gpu_are_never_averaged(
    apu, card_busy, apu_busy, selection, expected
):
    gpus = [a_gpu("amd", 0, apu_busy, **apu), a_gpu("nvidia", 0, card_busy)]

    assert chosen(gpus, *selection)[0] == [expected]


def test_an_idle_card_of_the_same_kind_still_counts():
    gpus = [a_gpu("amd", 0, 1), a_gpu("amd", 1), a_gpu("amd", 2, integrated=True)]

    assert chosen(gpus) == (["amd0", "amd1"], "kind")


def test_cudas_numbers_are_not_guessed_among_unlike_gpus():
    gpus = [a_gpu("nvidia", 0, memory_total_bytes=8 << 30), a_gpu("nvidia", 1)]

    assert chosen(gpus, (), {CUDA: "0"}) == ([], "unknown_order")
    assert chosen(gpus, (), {CUDA: "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})[0] == ["nvidia0"]


def test_a_framework_names_an_amd_gpu_by_its_address():
    gpus = [a_gpu("amd", i, pci_address=f"0000:0{i}:00.0") for i in range(3)]

    assert chosen(gpus, (), {HIP: "1,2"}, opened=("pci-0000:02:00.0",))[0] == ["amd2"]


def test_work_on_the_cpu_is_not_charged_another_nodes_gpus(tmp_path):
    lines = [
        Line("node", "h", t, t, mark, [GpuLine(0, "GPU-0", t, energy_j=300 * t)])
        for t, mark in enumerate(("begin", None, "end"))
    ]
    (tmp_path / "t").write_bytes(msgspec.json.Encoder().encode_lines(lines))

    selections = (GpuSelection(), GpuSelection(uses_gpus=False), GpuSelection(reports_cpu=True))
    assert [Recording(tmp_path / "t", 1, w).energy_joules for w in selections] == [600, None, None]


def test_no_gate_passes_on_what_was_not_read():
    amd, nvidia = (
        NodeSummary(source="", hostname="", gpus=[a_gpu(v, 0)], workload_gpus=[0], pids_match=True)
        for v in ("amd", "nvidia")
    )
    faulty = parse_gate("gpu_faulty_count_max", 0)

    checked = msgspec.structs.replace(amd, health=HealthSummary(checked=["gpu_down"]))
    assert faulty.miss(Evidence(nodes=[checked])) is None
    assert "not measured" in faulty.miss(Evidence(nodes=[nvidia]))
    assert forbidden("foreign_process", rule_inputs([nvidia], {}), []) is None
    assert forbidden("foreign_process", rule_inputs([amd], {}), [])
    assert forbidden("pcie_downgraded", rule_inputs([nvidia], {}), [])
    assert forbidden("gpu_error", rule_inputs([nvidia], {}), [], is_whole=False)
