"""dcgm-exporter's series, from a real exporter through a real Prometheus.

The right values are those in the README of the stand-in driver.
"""

import json

import pytest

from scripts.dcgm.table import DEFAULT_FIELDS, OTHER_FIELDS
from tests.rig.exporter import Exporter
from tests.rig.processes import eventually, http
from tests.rig.servers import real_prometheus

pytestmark = pytest.mark.xdist_group("dcgm")

SCENARIO = {"GPUS": 4, "GPM": "all", "MIG": 2}
KIB = 1024
# For GPU 1.
VALUES = {
    "DEV_SM_CLOCK": 1965,
    "DEV_MEM_CLOCK": 2619,
    "DEV_GPU_TEMP": 61,
    "DEV_MEMORY_TEMP": 71,
    "DEV_POWER_USAGE": 310,
    "DEV_PCIE_REPLAY_COUNTER": 1,
    "DEV_GPU_UTIL": 51,
    "DEV_MEM_COPY_UTIL": 21,
    "DEV_ENC_UTIL": 6,
    "DEV_DEC_UTIL": 11,
    "DEV_XID_ERRORS": 0,
    "DEV_FB_USED": 2048,
    "DEV_FB_FREE": 81559 - 2048 - 512,
    "DEV_FB_RESERVED": 512,
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": 0,
    "DEV_CORRECTABLE_REMAPPED_ROWS": 1,
    "DEV_ROW_REMAP_FAILURE": 0,
    "PROF_GR_ENGINE_ACTIVE": 0.51,
    "PROF_PIPE_TENSOR_ACTIVE": 0.26,
    "PROF_DRAM_ACTIVE": 0.51,
}
RATES = {
    "DCGM_FI_PROF_PCIE_TX_BYTES": 200_000 * KIB,
    "DCGM_FI_PROF_PCIE_RX_BYTES": 400_000 * KIB,
    "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL": 18 * (2000 + 4000) / KIB,
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 310_000,
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, fake_gpus):
    folder = tmp_path_factory.mktemp("dcgm")
    (held := folder / "allocations").mkdir()
    owners = [
        {"gpus": ["1", "nvidia2/gi3"], "workload_namespace": "team", "workload_pod_name": "chat"},
        {"gpus": ["0"], "slurm_job": "7"},
        {"gpus": ["0"], "slurm_job": "8"},
    ]
    (held / "all.json").write_text(json.dumps(owners))
    node = Exporter(folder / "node", "--hostname=gpu7", f"--path.allocations={held}", env=fake_gpus)
    node.gpus(**SCENARIO)
    own_pod = {"namespace": "monitoring", "pod": "rigscope-x", "container": "exporter"}
    with node:
        groups = [{"targets": [node.address], "labels": own_pod | {"cluster": "east"}}]
        with real_prometheus(folder, groups=groups, quick=True, dcgm=True) as prometheus:
            eventually(lambda: prometheus.query('DCGM_FI_PROF_PCIE_TX_BYTES{Hostname="gpu7"}'))
            yield node, prometheus


def values(prometheus, query, label):
    return {s["metric"].get(label): float(s["value"][1]) for s in prometheus.query(query)}


def test_every_series_has_dcgms_unit(rig):
    _, prometheus = rig
    expected = {f"DCGM_FI_{name}": value for name, value in VALUES.items()}
    of_gpu = '{__name__=~"DCGM_FI_.*", gpu="1"}'

    eventually(lambda: expected.items() <= values(prometheus, of_gpu, "__name__").items())

    ruled = {f"DCGM_FI_{field.name}" for field in DEFAULT_FIELDS if field.query}
    assert ruled == expected.keys() | RATES.keys()
    for name, rate in RATES.items():
        query = f"irate({name}[1m])" if "ENERGY" in name else name
        near = pytest.approx(rate, rel=0.02)  # it tells 1,000 from 1,024
        eventually(lambda q=query, near=near: values(prometheus, q, "gpu").get("1") == near)
    rules = http("GET", f"{prometheus.url}/api/v1/rules").json()["data"]["groups"]
    assert [r["name"] for group in rules for r in group["rules"] if r.get("lastError")] == []


def test_the_labels_are_dcgms(rig):
    node, prometheus = rig
    uuid = "GPU-fa4e0001-0000-4000-8000-000000000001"

    (series,) = eventually(lambda: prometheus.query('DCGM_FI_DEV_GPU_UTIL{pod="chat"}'))

    assert series["metric"] == {
        "__name__": "DCGM_FI_DEV_GPU_UTIL",
        "job": "rigscope",
        "instance": node.address,
        "cluster": "east",
        "gpu": "1",
        "device": "nvidia1",
        "pci_bus_id": "00000000:1C:00.0",
        "modelName": "NVIDIA H100 80GB HBM3",
        "DCGM_FI_DRIVER_VERSION": "580.95.05",
        **dict.fromkeys(("UUID", "uuid"), uuid),
        **dict.fromkeys(("Hostname", "hostname"), "gpu7"),
        **dict.fromkeys(("pod", "exported_pod"), "chat"),
        **dict.fromkeys(("namespace", "exported_namespace"), "team"),
    }
    unowned = 'DCGM_FI_DEV_POWER_USAGE{pod="", hpc_job="", container=""}'
    assert values(prometheus, unowned, "gpu") == {"0": 300, "2": 320, "3": 330}


def test_mig_instances_have_their_own_memory_and_sums_stay_right(rig):
    _, prometheus = rig

    used = values(prometheus, 'DCGM_FI_DEV_FB_USED{gpu="2", Hostname="gpu7"}', "GPU_I_PROFILE")

    assert used == {"3g.40gb": 256, "2g.20gb": 512, "1g.10gb": 768}
    free = 'DCGM_FI_DEV_FB_FREE{gpu="2", pod="chat"}'
    assert values(prometheus, free, "GPU_I_ID") == {"3": 20096 - 512}
    assert values(prometheus, "sum(DCGM_FI_DEV_POWER_USAGE)", "") == {None: 300 + 310 + 320 + 330}


def test_the_pages_other_queries_give_data(rig):
    _, prometheus = rig

    empty = [f.name for f in OTHER_FIELDS if f.query and not prometheus.query(f.query)]

    assert empty == ["DEV_FAN_SPEED", "DEV_RETIRED_PENDING", "PROF_SM_OCCUPANCY"]  # not played


def test_the_last_xid_is_the_value_also_of_a_lost_gpu(rig):
    node, prometheus = rig

    def codes():
        return values(prometheus, 'DCGM_FI_DEV_XID_ERRORS{gpu="3", device="nvidia3"}', "err_code")

    node.gpus(**SCENARIO, XID="3:109")
    eventually(lambda: codes() == {"109": 109})
    node.gpus(**SCENARIO, XID="3:109,3:79")
    node.until(lambda scrape: scrape.find("gpu_xid_info", xid="79"))
    node.gpus(**SCENARIO, XID="3:109,3:79", LOST=3)

    eventually(lambda: not prometheus.query('DCGM_FI_DEV_GPU_TEMP{gpu="3"}'))
    eventually(lambda: codes() == {"79": 79})
