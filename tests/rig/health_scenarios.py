"""For every health check, a stand-in node on which it fails; and the nodes that must pass."""

import errno
import shutil

from tests.rig import fakesys
from tests.rig.health_node import Scenario

AMD0, AMD1, AMD2 = (f"0000:c{index}:00.0" for index in range(3))
ADAPTER, SWITCH, SLOT = "0000:19:00.0", "0000:05:00.0", "0000:00:1c.0"
ALL_GPUS = ["gpu0", "gpu1", "gpu2", "gpu3"]
DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}


def xid_line(gpu, xid, details="pid=4242, name=python, details"):
    return f"NVRM: Xid (PCI:0000:{0x18 + 4 * gpu:02x}:00): {xid}, {details}"


def gpus(machine="server", slot_width=None, **keys):
    def arrange(node):
        node.machine(machine)
        node.gpus(**keys)
        if slot_width:
            fakesys.nvidia(node.sysfs, gpus=keys.get("GPUS", 4), slot_width=slot_width)

    return arrange


def port(index, **files):
    return lambda node: node.port(index, **files)


def settings(**values):
    return lambda node: node.set(**values)


def log(*lines):
    return lambda node: [node.log(line) for line in lines]


def steps(*arrangers):
    return lambda node: [arrange(node) for arrange in arrangers]


def rising(index, counter, per_step):
    return lambda node, step: node.port(index, **{counter: step * per_step})


def bond(node):
    fakesys.bond(node.sysfs)


def adapter_link(index, generation, width):
    return lambda node: fakesys.pcie(node.sysfs, index, generation, width)


def adapter_gone(node):
    (node.sysfs / "class/infiniband/mlx5_3").unlink()
    shutil.rmtree(node.sysfs / "devices/pci0000:00/0000:25:00.0/infiniband")


def mount(path, **how):
    return lambda node: node.host.mount(path, **how)


def amd(index, files=None):
    return lambda node: node.host.amd_gpu(index, files)


def bad_page(flag):
    return {"ras/gpu_vram_bad_pages": f"0x00000001 : 0x00001000 : {flag}"}


def in_a_job(node):
    node.env["SLURM_JOB_ID"] = "7"


def idle_with_memory_held(node):
    node.gpus(MODEL="T4", UTIL="3:0")  # GPU 3 holds 4 of 15 GiB


# fmt: off
GPU_FAULTS = (
    Scenario("driver fails to start", {"probe_down": ["nvidia"]}, gpus(INIT_ERROR=999)),
    Scenario("no access to the driver", {"probe_down": ["nvidia"]},
             gpus(INIT_ERROR="NO_PERMISSION")),
    Scenario("job without a GPU", {"probe_not_allowed": ["nvidia"]},
             steps(gpus(INIT_ERROR="NO_PERMISSION"), in_a_job)),
    Scenario("driver upgraded without a reboot", {"gpu_driver_down": ["nvidia"]},
             gpus(INIT_ERROR="LIB_RM_VERSION_MISMATCH")),
    Scenario("kernel module not loaded", {"gpu_driver_down": ["nvidia"]},
             gpus(slot_width=16, INIT_ERROR="DRIVER_NOT_LOADED")),
    Scenario("lost GPU", {"gpu_down": ["gpu2"]}, gpus(LOST=2)),
    Scenario("fewer GPUs than expected", {"gpus_missing": ["node"]}, settings(expect_gpus=8)),
    Scenario("fatal XID from NVML", {"gpu_xid_fatal": ["gpu1"]}, gpus(XID="1:48")),
    Scenario("fatal XID in the log", {"gpu_xid_fatal": ["gpu3"]}, log(xid_line(3, 119))),
    Scenario("fatal XID from both", {"gpu_xid_fatal": ["gpu1"]},
             steps(gpus(XID="1:48"), log(xid_line(1, 48)))),
    Scenario("GPU off the bus", {"gpu_xid_fatal": ["gpu2"], "gpu_down": ["gpu2"]},
             steps(gpus(LOST=2), log(xid_line(2, 79, "GPU has fallen off the bus.")))),
    Scenario("XID of a program", {"gpu_xid": ["gpu0"]}, gpus(XID="0:31")),
    Scenario("row remap pending", {"gpu_remap_pending": ["gpu2"], "gpu_needs_recovery": ["gpu2"]},
             gpus(REMAP_PENDING=2)),
    Scenario("uncorrected ECC error", {"gpu_ecc_uncorrected": ["gpu2"]}, gpus(ECC_DBE="2:1")),
    Scenario("row remap failed", {"gpu_remap_failed": ["gpu2"]}, gpus(REMAP_FAILED=2)),
    Scenario("SRAM threshold", {"gpu_sram_threshold": ["gpu2"]}, gpus(SRAM_EXCEEDED=2)),
    Scenario("channel repair pending", {"gpu_repair_pending": ["gpu2"]}, gpus(REPAIR_PENDING=2)),
    Scenario("page retirement pending", {"gpu_repair_pending": ["gpu0"]},
             gpus(MODEL="T4", GPUS=1, PAGE_PENDING=0)),
    Scenario("hot GPU", {"gpu_thermal_throttle": ["gpu1"]}, gpus(THERMAL=1)),
    Scenario("power brake", {"gpu_power_brake": ["gpu3"]}, gpus(REASONS="3:0x88", SM_MHZ="3:495")),
    Scenario("hardware slowdown", {"gpu_hardware_slowdown": ["gpu3"]}, gpus(REASONS="3:0x8")),
    Scenario("lowered power limit", {"gpu_power_capped": ["gpu0"]},
             gpus(REASONS="0:0x4", POWER_LIMIT="0:60", SM_MHZ="0:1200")),
    Scenario("idle GPU holds memory", {"gpu_memory_held_idle": ["gpu3"]}, idle_with_memory_held),
    Scenario("GPU at x8", {"gpu_pcie_degraded": ["gpu1"]},
             gpus(slot_width=16, PCIE_WIDTH="1:8", UTIL="1:0")),
    Scenario("busy GPU at gen 3", {"gpu_pcie_degraded": ["gpu1"]}, gpus(PCIE_GEN="1:3")),
    Scenario("one GPU at x4 in a VM", {"gpu_pcie_degraded": ["gpu1"]},
             gpus("vm", VIRTUAL="all:1", PCIE_WIDTH="1:4")),
    Scenario("PCIe replays", {"gpu_pcie_replays": ["gpu0"]}, gpus(PCIE_REPLAY_RATE="0:1000")),
    Scenario("SXM GPU without NVLink", {"gpu_nvlink_down": ["gpu2"]}, gpus(NVLINKS_UP="2:0")),
    Scenario("no SXM GPU has NVLink", {"gpu_nvlink_down": ALL_GPUS}, gpus(NVLINKS_UP="all:0")),
    Scenario("all with 14 of 18 NVLinks", {"gpu_nvlink_degraded": ALL_GPUS},
             gpus(NVLINKS_UP="all:14")),
    Scenario("half a bridge", {"gpu_nvlink_degraded": ["gpu1"]},
             gpus(MODEL="H100_NVL", GPUS=2, NVLINKS_UP="0:12,1:8")),
    Scenario("fabric with limited capacity", {"gpu_nvlink_degraded": ["gpu0"]},
             gpus(FABRIC_HEALTH="0:3")),
    Scenario("NVLink errors", {"gpu_nvlink_errors": ["gpu1"]}, gpus(NVLINK_CRC_RATE="1:1000")),
    Scenario("fabric not ready", {"gpu_fabric_not_ready": ALL_GPUS}, gpus(FABRIC_STATE="all:2")),
    Scenario("fabric failed", {"gpu_fabric_not_ready": ["gpu1"]}, gpus(FABRIC_STATUS="1:23")),
)

PORT_FAULTS = (
    Scenario("port went down", {"hca_down": ["mlx5_1:1"]}, port(1, link_downed=1, **DOWN)),
    Scenario("no subnet manager", {"hca_down": ["mlx5_1:1"]}, port(1, state="2: INIT")),
    Scenario("port never came up", {"hca_never_up": ["mlx5_1:1"]}, port(1, **DOWN)),
    Scenario("bond hides a missing port", {"hca_ports_missing": ["node"]},
             steps(adapter_gone, bond, settings(expect_hca_ports=4))),
    Scenario("flapping port", {"hca_flapping": ["mlx5_0:1"], "hca_errors": ["mlx5_0:1"]},
             worsen=rising(0, "link_downed", 256)),
    Scenario("ports slower than expected", {"hca_slow": [f"mlx5_{i}:1" for i in range(4)]},
             settings(expect_hca_rate_gbps=800)),
    Scenario("port slower than its peers", {"hca_slow": ["mlx5_2:1"]},
             port(2, rate="200 Gb/sec (2X NDR)")),
    Scenario("adapter at gen 3 x4", {"hca_pcie_degraded": ["mlx5_2:1"]}, adapter_link(2, 3, 4)),
    Scenario("symbol errors", {"hca_errors": ["mlx5_0:1"]}, worsen=rising(0, "symbol_error", 2)),
    Scenario("retransmissions", {"hca_packet_loss": ["mlx5_0:1"]},
             worsen=rising(0, "packet_seq_err", 50)),
    Scenario("congested port", {"hca_congested": ["mlx5_0:1"]},
             worsen=rising(0, "np_cnp_sent", 10**4)),
    Scenario("full link", {"hca_link_full": ["mlx5_0:1"]},
             worsen=rising(0, "port_xmit_data", 10**13)),
    Scenario("stuck counter", {"hca_counter_saturated": ["mlx5_0:1"]}, port(0, symbol_error=65535)),
)

HOST_FAULTS = (
    Scenario("fatal SXid", {"nvswitch_fatal": [SWITCH]},
             log(f"nvidia-nvswitch3: SXid (PCI:{SWITCH}): 20034, Fatal, Link 30 LTSSM Fault Up")),
    Scenario("non-fatal SXid", {"nvswitch_error": [SWITCH]},
             log(f"nvidia-nvswitch3: SXid (PCI:{SWITCH}): 12028, Non-fatal, Link 32 egress error")),
    Scenario("failed adapter", {"hca_failed": [ADAPTER]},
             log(f"mlx5_core {ADAPTER}: poll_health:800:(pid 0): device's health compromised")),
    Scenario("adapter short of power", {"hca_hardware_warning": [ADAPTER]},
             log(f"mlx5_core {ADAPTER}: mlx5_pcie_event:299:(pid 1): Detected insufficient power")),
    Scenario("out of memory", {"host_out_of_memory": ["node"]},
             log("Out of memory: Killed process 6001 (python3) total-vm:9kB")),
    Scenario("full disk", {"filesystem_full": ["/scratch"]}, mount("/scratch", free_gib=0)),
    Scenario("nearly full disk", {"filesystem_nearly_full": ["/data"]},
             mount("/data", free_gib=30)),
    Scenario("read-only disk", {"filesystem_read_only": ["/local"]},
             mount("/local", options="ro,errors=remount-ro")),
    Scenario("stale mount", {"filesystem_hung": ["/home"]},
             mount("/home", fstype="nfs", errno=errno.ESTALE)),
    Scenario("uncorrected memory error", {"host_memory_uncorrected": ["memory"]},
             lambda node: node.host.memory_errors(0, uncorrected=1)),
    Scenario("corrected memory errors", {"host_memory_corrected": ["mc1"]},
             lambda node: node.host.memory_errors(1, corrected=500)),
    Scenario("fatal PCIe error", {"pcie_fatal": [SLOT]},
             lambda node: node.host.pcie_errors(SLOT, fatal=1)),
    Scenario("correctable PCIe errors", {"pcie_errors": ["0000:00:1d.0"]},
             lambda node: node.host.pcie_errors("0000:00:1d.0", correctable=9000)),
)

AMD_FAULTS = (
    Scenario("failed AMD reset", {"amd_reset_failed": [AMD0]},
             steps(amd(0), log(f"amdgpu {AMD0}: amdgpu: GPU reset(1) failed"))),
    Scenario("AMD ring timeout", {"amd_reset": [AMD1]},
             steps(amd(1), log(f"amdgpu {AMD1}: amdgpu: ring gfx_0.0.0 timeout, signaled seq=1"))),
    Scenario("uncorrectable AMD error", {"amd_uncorrectable_error": [AMD2]},
             steps(amd(2), log(f"amdgpu {AMD2}: amdgpu: 1 uncorrectable hardware errors in umc"))),
    Scenario("bad AMD pages",
             {"amd_page_retirement_failed": ["gpu0"], "amd_page_retirement_pending": ["gpu1"]},
             steps(amd(0, bad_page("F")), amd(1, bad_page("P")))),
    Scenario("AMD RAS count", {"gpu_ecc_uncorrected": ["gpu0"]},
             amd(0, {"ras/umc_err_count": "ue: 2\nce: 0"})),
)

HEALTHY = (
    Scenario("healthy AMD node", {}, steps(gpus(GPUS=0), amd(0), amd(1), settings(expect_gpus=2))),
    Scenario("healthy server", {}, settings(expect_gpus=4, expect_hca_ports=4)),
    Scenario("T4 at x8 in a VM", {},
             gpus("vm", MODEL="T4", GPUS=1, VIRTUAL="all:1", PCIE_WIDTH="0:8")),
    Scenario("laptop at x8", {}, gpus("laptop", MODEL="LAPTOP", GPUS=1, PCIE_WIDTH="0:8")),
    Scenario("GPU in an x8 slot", {},
             gpus("desktop", slot_width=8, MODEL="RTX4090", GPUS=1, PCIE_WIDTH="0:8")),
    Scenario("idle GPU at gen 1", {}, gpus(UTIL="0:0", PCIE_GEN="0:1")),
    Scenario("GB10", {}, gpus("desktop", MODEL="GB10", GPUS=1)),
    Scenario("PCIe cards without a bridge", {}, gpus(MODEL="A100_PCIE", NVLINKS_UP="all:0")),
    Scenario("bridged pair and a single card", {},
             gpus(MODEL="H100_NVL", GPUS=3, NVLINKS_UP="0:12,1:12,2:0")),
    Scenario("one SXM GPU in a VM", {}, gpus("vm", GPUS=1, VIRTUAL="all:1", NVLINKS_UP="all:0")),
    Scenario("GPU split by MIG", {}, gpus(MIG=1, NVLINKS_UP="1:0")),
    Scenario("capped at the maximum power limit", {}, gpus(REASONS="all:0x4", SM_MHZ="all:1400")),
    Scenario("XIDs to ignore", {}, steps(gpus(XID="0:43,1:63,2:14"), log(xid_line(3, 108)))),
    Scenario("GPUs of another job", {}, steps(gpus(FORBIDDEN="2,3"), settings(expect_gpus=4))),
    Scenario("SRAM status needs root", {}, gpus(SRAM_DENIED="all")),
    Scenario("one old retransmission", {}, port(0, packet_seq_err=1, symbol_error=3)),
    Scenario("bond beside the fabric", {},
             steps(bond, settings(expect_hca_ports=4, expect_hca_rate_gbps=400))),
    Scenario("spare port", {}, steps(port(3, link_downed=1, **DOWN), settings(expect_hca_ports=3))),
    Scenario("excluded port", {},
             steps(port(3, **DOWN), settings(collector_hca_device_exclude="mlx5_3"))),
    Scenario("slow port on a narrow link", {},
             steps(adapter_link(0, 5, 8), port(0, rate="200 Gb/sec (4X HDR)"),
                   settings(expect_hca_rate_gbps=200))),
)
# fmt: on

SCENARIOS = (*GPU_FAULTS, *PORT_FAULTS, *HOST_FAULTS, *AMD_FAULTS, *HEALTHY)
