"""Real commands choose the GPUs that did the work."""

import sys
import time
from types import SimpleNamespace

import pytest

from rigscope import GPUMonitor, measure
from rigscope.api import own_loop
from rigscope.telemetry.visibility import CUDA, HIP, ROCR
from tests.integration.test_other_gpus import MI300, add_card
from tests.rig import fakesys
from tests.rig.processes import records_of


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in (CUDA, HIP, ROCR):
        monkeypatch.delenv(name, raising=False)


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
    script, env = (f"{HIP}=0 sleep 1; true", {}) if in_a_script else ("sleep 0.3", {HIP: "0"})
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
            get_device_name=lambda _: "NVIDIA H100 80GB HBM3",
            current_device=lambda: 0,
            current_stream=self._stream,
            Event=lambda **_: SimpleNamespace(query=lambda: False, synchronize=lambda: None),
        )
        self.get_num_threads = lambda: 1
        self.busy_until = 0.0  # for events: when the GPU reaches the end of its queue

    def _stream(self, index):
        self.contexts.add(index)
        return SimpleNamespace(record_event=self._record_event)

    def _record_event(self, event):
        event.at = max(self.now, self.busy_until)
        event.elapsed_time = lambda later: 1000 * (later.at - event.at)
        return event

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


@pytest.mark.parametrize(("gpu_seconds", "idle_seconds"), [(1, 2), (5, 0)])
def test_loading_counts_only_while_the_gpu_has_no_work(torch, gpu_seconds, idle_seconds):
    def loader():
        while True:
            torch.now += 3
            yield None

    with measure("mine", push=False) as run:
        for _ in zip(range(13), run.batches(loader()), strict=False):
            torch.busy_until = max(torch.now, torch.busy_until) + gpu_seconds
            run.step()

    assert run.record["metrics"]["step_data_seconds"]["value"] == pytest.approx(idle_seconds)
    assert torch.contexts == {1}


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
