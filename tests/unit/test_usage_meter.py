"""Owners and usage, from allocation files and readings on a clock that the test moves."""

import json

import pytest
from hypothesis import given
from hypothesis import settings as trials
from hypothesis import strategies as st

from rigscope.run.scheduler import scheduler_tags
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.gpu.owners import GpuOwners
from rigscope_exporter.probes.readings import GpuProcess, Holder, Reading, Report, Sample, known
from rigscope_exporter.usage.meter import UsageMeter
from tests.rig.fakesys import fill

BOOT = 1_700_000_000
WATTS = 300
MIG = {"2": "3g.40gb", "9": "1g.10gb"}
SECONDS, IDLE, JOULES = (
    f"usage_{name}_total" for name in ("gpu_seconds", "idle_gpu_seconds", "energy_joules")
)


class Node:
    """GPUs 0 and 1 are whole, and GPU 2 has two MIG instances."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0
        self.busy, self.processes, self.down = {0: 0.9, 1: 0.0}, {}, set()
        settings = ProbeSettings()
        self.meter = UsageMeter(settings, str(folder), lambda: self.now, lambda: BOOT + self.now)
        self.advance(0)

    def allocate(self, name, *entries):
        for entry in entries:
            entry |= {key: BOOT + entry[key] for key in entry.keys() & {"start", "end"}}
        (self.folder / "draft").write_text(json.dumps(entries))
        (self.folder / "draft").replace(self.folder / f"{name}.json")
        self.advance(0)

    def advance(self, *steps):
        for seconds in steps:
            self.now += seconds
            self.meter.update(
                {"nvidia": Report("ok", "", self.now, list(map(self._gpu, range(3))))}
            )

    def values(self, metric, *labels):
        found = [
            (tuple((shared | sample.labels).get(label) for label in labels), sample.value)
            for series in self.meter.series()
            for shared, samples in series
            for sample in samples
            if sample.metric == metric
        ]
        assert len(dict(found)) == len(found)
        return {key[0] if len(key) == 1 else key: value for key, value in found}

    def _gpu(self, index):
        labels = {"gpu": str(index), "uuid": f"GPU-{index}"}
        if index in self.down:
            return Reading(labels, self.now, error="lost")
        slow = [Sample("gpu_minor_number", 7 - index)]
        energy = ("gpu_energy_joules_total", 5000 + WATTS * self.now)
        fast = known([energy, ("gpu_utilization_ratio", self.busy.get(index))])
        for instance, profile in MIG.items() if index == 2 else ():
            own = {"mig_instance": instance}
            about = {"profile": profile, "mig_uuid": f"MIG-{instance}"}
            slow.append(Sample("gpu_mig_info", 1, own | about))
            fast.append(Sample("gpu_mig_memory_used_bytes", 2**30 if instance == "2" else 0, own))
        return Reading(labels, self.now, fast, slow, self.processes.get(index, []))


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_a_job_that_never_opens_its_gpu_is_listed_and_counted_as_idle(node):
    node.allocate("a", {"gpus": [0, "GPU-1"], "user": "ann", "account": "cv", "slurm_job": 7})
    node.advance(*[1] * 10)

    owner = ("ann", "cv", "7")
    labels = ("gpu", "user", "account", "slurm_job")
    assert node.values("gpu_allocation_info", *labels) == {("0", *owner): 1, ("1", *owner): 1}
    assert node.values("gpu_allocation_idle_seconds", "gpu") == {"0": 0, "1": 10}
    totals = [node.values(name, "user") for name in (SECONDS, IDLE, JOULES)]
    assert totals == [{"ann": 20}, {"ann": 10}, {"ann": 20 * WATTS}]


def test_a_job_between_two_readings_is_counted_and_stays_the_last_owner(node):
    node.now = 30
    node.allocate("a", {"gpus": ["0"], "user": "ann", "start": 10.25, "end": 10.75})
    node.down = {0}
    (node.folder / "a.json").unlink()
    node.advance(5, 5)

    assert node.values(SECONDS, "user") == {"ann": 0.5}
    assert node.values("gpu_allocation_info", "gpu") == {}
    assert node.values("gpu_last_owner_info", "gpu", "uuid", "user") == {("0", "GPU-0", "ann"): 1}


def test_the_last_owner_is_the_one_who_left_last(node):
    long = {"gpus": [0], "user": "ann", "start": 0, "end": 9}
    node.allocate("a", long, {"gpus": [0], "user": "bob", "start": 2, "end": 4})

    node.advance(3)
    assert node.values("gpu_last_owner_info", "user") == {"bob": 1}
    node.advance(20)
    assert node.values("gpu_last_owner_info", "user") == {"ann": 1}


def test_a_lost_gpu_is_still_held_but_has_no_idle_time_or_energy(node):
    node.down = {1}
    node.allocate("a", {"gpus": ["GPU-1"], "user": "ann"})
    node.advance(1, 1)

    assert [node.values(name, "user") for name in (SECONDS, IDLE, JOULES)] == [{"ann": 2}, {}, {}]
    assert node.values("gpu_allocation_idle_seconds", "gpu") == {}


def test_mig_instances_count_by_their_size(node):
    pods = {"big": "mig-2", "small": "nvidia5/gi9"}
    node.allocate("k", *({"gpus": [gpu], "workload_namespace": name} for name, gpu in pods.items()))
    node.advance(4, 4)

    listed = node.values("gpu_allocation_info", "gpu", "mig_instance", "workload_namespace")
    assert listed == {("2", "2", "big"): 1, ("2", "9", "small"): 1}
    assert node.values(SECONDS, "workload_namespace") == {"big": 6, "small": 2}
    assert node.values(IDLE, "workload_namespace") == {"small": 2}
    assert sum(node.values(JOULES, "workload_namespace").values()) == 8 * WATTS


def test_processes_name_the_owner_only_where_no_scheduler_does(node):
    ann, bob = (GpuProcess(1, None, holder=Holder(user)) for user in ("ann", "bob"))
    node.processes = {0: [ann, ann, bob], 1: [bob]}
    node.allocate("a", {"gpus": [1], "user": "cat"})
    node.advance(5, 5)

    assert node.values(SECONDS, "user") == {"ann": 5, "bob": 5, "cat": 10}


def test_an_allocation_ends_with_its_removal_or_when_nobody_renews_it(node):
    node.allocate("a", {"gpus": [0], "user": "ann"})
    node.allocate("b", {"gpus": [1], "user": "bob", "end": 6})
    node.advance(5)
    node.allocate("a")
    node.allocate("b", {"gpus": [1], "user": "bob", "end": 11})
    node.advance(50)

    assert node.values(SECONDS, "user") == {"ann": 5, "bob": 11}


def test_series_stay_bounded_and_nothing_is_lost(node):
    node.allocate("a", *({"gpus": [0], "user": f"user{n}", "end": 10} for n in range(500)))
    node.advance(5)
    assert len(node.values("gpu_allocation_info", "user")) == 64
    node.advance(5)

    seconds = node.values(SECONDS, "user")
    assert (len(seconds), sum(seconds.values())) == (101, pytest.approx(10))
    node.advance(3700)
    node.allocate("a", {"gpus": [0], "user": "new", "end": node.now + 1})
    node.advance(2)
    assert node.values(SECONDS, "user")["new"] == 1
    node.advance(90_000)
    assert node.values(SECONDS, "user") == {}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        '{"gpus": [0], "start": 1.7e12}',
        '{"user": "x"}',
        '{"gpus": [0], "usr": "x"}',
        "[" * 9999,
        " " * 2**20 + "[]",
    ],
    ids=range(7),
)
def test_a_bad_file_is_reported_once_and_hides_no_other(node, text, caplog):
    (node.folder / "bad.json").write_text(text)
    typed = '{"gpus": [0], "user": "ann", "account": null, "end": "1700000017"}'
    (node.folder / "good.json").write_text(f"\ufeff{typed}\r\n")
    node.advance(6, 6, 6)

    assert node.values(SECONDS, "user") == {"ann": 11}
    assert node.values("allocation_files_unreadable", "user") == {None: 1}
    assert caplog.text.count("bad.json is ignored") == 1


_TICKS = st.integers(0, 40)  # quarters of a second
_JOBS = st.tuples(st.sampled_from("abc"), st.sets(st.sampled_from([0, 1])), _TICKS, _TICKS)


@trials(max_examples=40)
@given(jobs=st.lists(_JOBS, max_size=6), steps=st.lists(st.floats(0.1, 3), max_size=8))
def test_any_jobs_share_time_and_energy_exactly(tmp_path_factory, jobs, steps):
    node = Node(tmp_path_factory.mktemp("jobs"))
    expected = dict.fromkeys("abc", 0)
    for tick in range(40):
        for gpu in (0, 1):
            users = {user for user, gpus, start, end in jobs if gpu in gpus and start <= tick < end}
            for user in users:
                expected[user] += 0.25 / len(users)
    entries = [{"user": u, "gpus": list(g), "start": s / 4, "end": e / 4} for u, g, s, e in jobs]

    node.allocate("jobs", *entries)
    node.advance(*steps, 11)

    for metric, scale in ((SECONDS, 1), (JOULES, WATTS)):
        found = dict.fromkeys("abc", 0) | node.values(metric, "user")
        assert {u: v / scale for u, v in found.items()} == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    "log", [f"containers/train-0_ml_main-{'ab' * 32}.log", f"pods/ml_train-0_{'c' * 32}/main/0.log"]
)
def test_a_processs_pod_is_known_by_name(tmp_path, log):
    cgroup = f"0::/kubepods/pod{'c' * 32}/{'ab' * 32}"
    other = f"var/log/containers/web_shop_main-{'cd' * 32}.log"
    fill(tmp_path, {"7/comm": "python", "7/cgroup": cgroup, f"var/log/{log}": "", other: ""})
    owners = GpuOwners(ProbeSettings(procfs=str(tmp_path), rootfs=str(tmp_path)))

    in_pod, unseen = owners.identify([GpuProcess(7, None), GpuProcess(8, None)])

    assert in_pod.holder == Holder(workload_namespace="ml", workload_pod_name="train-0")
    assert unseen.holder == Holder("(unknown)")


def test_a_run_knows_its_pod_but_never_takes_the_nodes_name_for_it(tmp_path):
    pod = {"KUBERNETES_SERVICE_HOST": "x", "HOSTNAME": "train-0"}
    fill(tmp_path, {"var/run/secrets/kubernetes.io/serviceaccount/namespace": "ml"})
    assert scheduler_tags({"HOSTNAME": "laptop"}, tmp_path) == {}
    assert scheduler_tags(pod, tmp_path) == {
        "workload_namespace": "ml",
        "workload_pod_name": "train-0",
    }

    fill(tmp_path, {"etc/hosts": "# Kubernetes-managed hosts file (host network)."})
    assert scheduler_tags(pod, tmp_path) == {"workload_namespace": "ml"}
    assert scheduler_tags(pod | {"POD_NAME": "p"}, tmp_path)["workload_pod_name"] == "p"
