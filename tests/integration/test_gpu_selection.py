"""Figures and gates cover the GPUs that did the work."""

import sys
import time
from types import SimpleNamespace

import msgspec
import pytest

from rigscope import GPUMonitor, measure
from rigscope.api import own_loop
from rigscope.findings import forbidden, scenes_of
from rigscope.run.gates import Evidence, parse_gate
from rigscope.telemetry.lines import GpuLine, Line
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import Wish, choose_gpus
from rigscope.telemetry.summary import GpuSummary, NodeSummary
from rigscope.telemetry.visibility import CUDA, HIP, ROCR
from tests.integration.test_other_gpus import MI300, add_card
from tests.rig import fakesys
from tests.rig.processes import records_of


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in (CUDA, HIP, ROCR):
        monkeypatch.delenv(name, raising=False)


def a_gpu(vendor, index, busy=0.0, **more):
    usual = {"uuid": f"GPU-{vendor}{index}", "memory_total_bytes": 24 << 30, "seconds": 9}
    return GpuSummary(index=index, vendor=vendor, utilization_ratio=busy, **usual | more)


def chosen(gpus, *wish, **more):
    places, reason = choose_gpus(gpus, Wish(*wish, **more))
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
    ("card_busy", "apu_busy", "wish", "expected"),
    [
        (1, 0, Wish(), "nvidia0"),
        (1, 0.4, Wish(), "nvidia0"),
        (0, 0.1, Wish(), "nvidia0"),
        (0, 0.9, Wish(), "amd0"),
        (0, 0.9, Wish(("0",)), "nvidia0"),
        (1, 0, Wish(("GPU-amd",)), "amd0"),
        (1, 0, Wish((), {HIP: "0"}), "amd0"),
        (1, 0, Wish((), {HIP: "-1"}), "nvidia0"),
        (1, 0, Wish((), {ROCR: "0", CUDA: "0"}), "nvidia0"),
    ],
)
def test_a_card_and_an_integrated_gpu_are_never_averaged(apu, card_busy, apu_busy, wish, expected):
    gpus = [a_gpu("amd", 0, apu_busy, **apu), a_gpu("nvidia", 0, card_busy)]

    assert chosen(gpus, *wish)[0] == [expected]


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

    wishes = (Wish(), Wish(uses_gpus=False), Wish(reports_cpu=True))
    assert [Recording(tmp_path / "t", 1, w).energy_joules for w in wishes] == [600, None, None]


@pytest.mark.parametrize("in_a_script", [False, True])
def test_rocms_own_order_is_followed(sysfs, in_a_script):
    """ROCm's GPU 0 is the last on the bus, and the first on the bus is closed to us."""
    nodes = sysfs / "class/kfd/kfd/topology/nodes"
    fakesys.put(nodes / "0/properties", "cpu_cores_count 64\nsimd_count 0\nlocation_id 0")
    for index, (bus, node) in enumerate(((0x05, None), (0x25, 10), (0xC5, 2))):
        files = {"unique_id": f"a{index}", "gpu_busy_percent": 100 if bus == 0xC5 else 0}
        add_card(sysfs, f"card{index}", f"0000:{bus:02x}:00.0", MI300 | files)
        if node:
            fakesys.put(nodes / f"{node}/properties", f"simd_count 9\nlocation_id {bus << 8}")
    script, env = (f"{HIP}=0 sleep 2; true", {}) if in_a_script else ("sleep 0.3", {HIP: "0"})
    flags = ("--no-push", "--interval=0.1", f"--path.sysfs={sysfs}", "--json")

    (record,) = records_of("watch", *flags, "--", "sh", "-c", script, env=env)

    assert record["telemetry"]["nodes"][0]["workload_gpu_uuids"] == ["GPU-a2"]
    assert record["metrics"]["gpu_utilization_ratio"]["value"] == 1


def test_gpu_0_is_the_card_beside_an_apu(sysfs, fake_gpus):
    apu = {"gpu_busy_percent": 0, "mem_info_vram_total": 8 << 30, "hwmon/hwmon1/in1_label": "vddnb"}
    add_card(sysfs, "card0", "0000:c5:00.0", apu)
    flags = ("--no-push", "--interval=0.1", f"--path.sysfs={sysfs}", "--json", "--gpus=0")
    env = fake_gpus | {"FAKENVML_GPUS": "1", "FAKENVML_UTIL": "0:100"}

    (record,) = records_of(
        "watch", *flags, "--assert=gpu_count_max=1", "--", "sleep", "0.3", env=env
    )

    assert record["metrics"]["gpu_utilization_ratio"]["value"] == 1


def test_no_gate_passes_on_what_was_not_read():
    amd, nvidia = (
        NodeSummary(source="", hostname="", gpus=[a_gpu(v, 0)], workload_gpus=[0], pids_match=True)
        for v in ("amd", "nvidia")
    )
    faulty = parse_gate("gpu_faulty_count_max", 0)

    assert faulty.miss(Evidence(nodes=[nvidia])) is None
    assert "not measured" in faulty.miss(Evidence(nodes=[amd]))
    assert forbidden("foreign_process", scenes_of([nvidia], {}), []) is None
    assert forbidden("foreign_process", scenes_of([amd], {}), [])
    assert forbidden("pcie_downgraded", scenes_of([nvidia], {}), [])
    assert forbidden("gpu_error", scenes_of([nvidia], {}), [], is_whole=False)


class QueueingTorch:
    """Three GPUs. Work on them takes time on `now` only once it is waited for."""

    def __init__(self):
        self.now, self.queued, self.contexts = 1.0, [0.0] * 3, {1}
        self.version = SimpleNamespace(cuda="13.0")
        self._C = SimpleNamespace(_cuda_hasPrimaryContext=self.contexts.__contains__)
        self.cuda = SimpleNamespace(
            is_initialized=lambda: True,
            device_count=lambda: 3,
            synchronize=self._synchronize,
            memory_reserved=lambda index: 512 * (index == 1),
            get_device_properties=lambda index: SimpleNamespace(uuid=f"fa4e000{index + 4}"),
        )

    def _synchronize(self, index=0):
        self.contexts.add(index)
        self.now, self.queued[index] = self.now + self.queued[index], 0


@pytest.fixture
def torch(monkeypatch, fake_gpus):
    monkeypatch.setenv("LD_LIBRARY_PATH", fake_gpus["LD_LIBRARY_PATH"])
    monkeypatch.setitem(sys.modules, "torch", stand_in := QueueingTorch())
    monkeypatch.setattr(own_loop, "_clock", lambda: stand_in.now)
    return stand_in


@pytest.mark.parametrize("tells_contexts", [True, False])
def test_measure_waits_for_the_gpu_that_works_and_touches_no_other(torch, tells_contexts):
    if not tells_contexts:
        del vars(torch)["_C"]
    with measure("mine", push=False) as run:
        for _ in range(13):
            torch.now += 1
            torch.queued[1] += 8
            run.step()

    assert run.record["metrics"]["step_seconds"]["value"] == pytest.approx(9)
    assert torch.contexts == {1}
    (uuid,) = run.record["telemetry"]["nodes"][0]["workload_gpu_uuids"]
    assert uuid.startswith("GPU-fa4e0005")


def test_a_loop_that_only_asked_about_the_gpus_ran_on_the_cpu(torch):
    torch.contexts.clear()
    with measure("mine", 10, warmup_steps=0, push=False) as run:
        torch.now += 1
        run.step()

    assert run.record["telemetry"]["nodes"][0]["workload_gpus_reason"] == "cpu_only"
    assert "gpu_energy_joules" not in run.record["metrics"]


def test_another_frameworks_work_is_waited_for_through_its_loss(torch):
    class Loss:
        def __float__(self):
            torch.now, torch.queued[2] = torch.now + torch.queued[2], 0
            return 1.0

    with measure("mine", push=False) as run:
        for _ in range(13):
            torch.queued[2] += 5
            run.step(loss=Loss())

    assert run.record["metrics"]["step_seconds"]["value"] == pytest.approx(5)


def test_the_monitor_waits_for_queued_work(torch, tmp_path):
    with GPUMonitor(tmp_path, interval=0.1):
        torch.queued[1] += 8
        time.sleep(0.1)

    assert (torch.now, torch.contexts) == (9, {1})
