"""Make a fake /sys tree with N mlx5 InfiniBand adapters whose values are known.

Adapter i is ROOT/class/infiniband/mlx5_i, a link into ROOT/devices as in the
real tree. Its one port is ACTIVE, LinkUp, 400 Gb/sec (4X NDR). At `seconds`:

    port_xmit_data     (i+1) * 250e6 * (1000 + seconds)   4-byte words: (i+1) GB/s
    port_rcv_data      twice that
    *_xmit_packets     (i+1) * 250e3 * (1000 + seconds)   port_ and unicast_
    *_rcv_packets      twice that
    other counters     100 * i + the name's place in COUNTERS, from 1
    hw_counters        1000 * (i+1) + the name's place in HW_COUNTERS, from 1
                       (lifespan, a setting and not a counter, is 10)
"""

import os
from pathlib import Path

COUNTERS = """
    symbol_error link_error_recovery link_downed port_rcv_errors port_rcv_remote_physical_errors
    port_rcv_switch_relay_errors port_xmit_discards port_xmit_constraint_errors
    port_rcv_constraint_errors local_link_integrity_errors excessive_buffer_overrun_errors
    VL15_dropped port_xmit_wait multicast_xmit_packets multicast_rcv_packets
""".split()
HW_COUNTERS = """
    duplicate_request implied_nak_seq_err local_ack_timeout_err np_cnp_sent
    np_ecn_marked_roce_packets out_of_buffer out_of_sequence packet_seq_err req_cqe_error
    req_cqe_flush_error req_remote_access_errors req_remote_invalid_request resp_cqe_error
    resp_cqe_flush_error resp_local_length_error resp_remote_access_errors rnr_nak_retry_err
    roce_adp_retrans roce_adp_retrans_to roce_slow_restart roce_slow_restart_cnps
    roce_slow_restart_trans rp_cnp_handled rp_cnp_ignored rx_atomic_requests rx_dct_connect
    rx_icrc_encapsulated rx_read_requests rx_write_requests
""".split()


def _traffic(i, seconds):
    words = round((i + 1) * 250_000_000 * (1000 + seconds))
    packets = words // 1000
    return {
        "port_xmit_data": words,
        "port_rcv_data": 2 * words,
        "port_xmit_packets": packets,
        "port_rcv_packets": 2 * packets,
        "unicast_xmit_packets": packets,
        "unicast_rcv_packets": 2 * packets,
    }


def counters(i, seconds=0):
    """What adapter i's counters/ holds at `seconds`."""
    return {name: 100 * i + n for n, name in enumerate(COUNTERS, 1)} | _traffic(i, seconds)


def hw_counters(i):
    """What adapter i's hw_counters/ holds."""
    return {name: 1000 * (i + 1) + n for n, name in enumerate(HW_COUNTERS, 1)} | {"lifespan": 10}


def put(path, value):
    # In place and in one write: a reader that keeps the file open sees the new value,
    # as with real sysfs, and no reader finds the file empty.
    path.parent.mkdir(parents=True, exist_ok=True)
    data = f"{value}\n".encode()
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        os.write(fd, data)
        os.ftruncate(fd, len(data))
    finally:
        os.close(fd)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def write(root, i, name, value):
    """Set one file of adapter i's port, such as "state" or "counters/link_downed"."""
    put(Path(root, f"class/infiniband/mlx5_{i}/ports/1", name), value)


def add_pci_device(root, address, vendor, device_class):
    """Plug in a card that no driver has claimed, and return its folder."""
    folder = Path(root, "devices/pci0000:00", address)
    put(folder / "vendor", vendor)
    put(folder / "class", device_class)
    link(Path(root, "bus/pci/devices", address), folder)
    return folder


def advance(root, seconds):
    """Set the traffic counters of every active port to their values at `seconds`."""
    for hca in Path(root, "class/infiniband").glob("mlx5_[0-9]*"):
        if "ACTIVE" in (hca / "ports/1/state").read_text():
            for name, value in _traffic(int(hca.name[5:]), seconds).items():
                put(hca / "ports/1/counters" / name, value)


def make(root, hcas=8, down=(), slow=(), roce=()):
    """Build the tree under root and return root. down, slow and roce hold adapter indexes."""
    root = Path(root).resolve()
    if root.parts[:2] == ("/", "sys"):
        raise ValueError("root must not be the real /sys")
    (root / "class/infiniband").mkdir(parents=True, exist_ok=True)
    for old in (root / "class/infiniband").glob("mlx5_*"):
        old.unlink()
    for i in range(hcas):
        address = f"0000:{0x19 + 4 * i:02x}:00.0"  # the bus after fakenvml's GPU i
        pci = root / "devices/pci0000:00" / address
        hca = pci / f"infiniband/mlx5_{i}"
        guid = f"a088:c203:0000:{i:04x}"
        files = {
            pci: {
                "vendor": "0x15b3",
                "device": "0x1021",
                "numa_node": i // 4,
                "current_link_speed": "32.0 GT/s PCIe",
                "max_link_speed": "32.0 GT/s PCIe",
                "current_link_width": 16,
                "max_link_width": 16,
            },
            hca: {
                "board_id": "MT_0000000838",
                "fw_ver": "28.39.1002",
                "hca_type": "MT4129",
                "hw_rev": "0x0",
                "node_type": "1: CA",
                "node_desc": f"fakenode mlx5_{i}",
                "node_guid": guid,
                "sys_image_guid": guid,
            },
            hca / "ports/1": {
                "state": "1: DOWN" if i in down else "4: ACTIVE",
                "phys_state": "2: Polling" if i in down else "5: LinkUp",
                "rate": "10 Gb/sec (4X SDR)"
                if i in down
                else "200 Gb/sec (2X NDR)"
                if i in slow
                else "400 Gb/sec (4X NDR)",
                "link_layer": "Ethernet" if i in roce else "InfiniBand",
                "lid": hex(0 if i in roce else i + 1),
            },
            hca / "ports/1/counters": counters(i),
            hca / "ports/1/hw_counters": hw_counters(i),
        }
        for folder, values in files.items():
            for name, value in values.items():
                put(folder / name, value)
        link(hca / "device", pci)
        link(root / "bus/pci/devices" / address, pci)
        link(root / f"class/infiniband/mlx5_{i}", hca)
    return root


def fill(folder, values):
    for name, value in values.items():
        put(folder / name, value)


def _link_files(state, generation, width):
    speed = {1: 2.5, 2: 5.0, 3: 8.0, 4: 16.0, 5: 32.0}[generation]
    return {f"{state}_link_speed": f"{speed} GT/s PCIe", f"{state}_link_width": width}


def _card(root, path, values):
    folder = Path(root, "devices/pci0000:00", path)
    fill(folder, values)
    link(Path(root, "bus/pci/devices", folder.name), folder)
    return folder


def quiet(root):
    """Zero every error and congestion counter, as on a node that has never had trouble."""
    for port in Path(root, "class/infiniband").glob("*/ports/1"):
        fill(port / "counters", dict.fromkeys(COUNTERS, 0))
        fill(port / "hw_counters", dict.fromkeys(HW_COUNTERS, 0))


def pcie(root, i, generation, width):
    """Set adapter i's current PCIe link. Its maximum stays gen 5 x16."""
    fill(Path(root, f"class/infiniband/mlx5_{i}/device"), _link_files("current", generation, width))


def bond(root):
    """Add mlx5_bond_0, the node's 200 Gb/s Ethernet uplink, which is no part of the fabric."""
    files = {"vendor": "0x15b3", "device": "0x101b", "numa_node": 0}
    files |= _link_files("current", 4, 16) | _link_files("max", 4, 16)
    pci = _card(root, "0000:a0:00.0", files)
    hca = pci / "infiniband/mlx5_bond_0"
    fill(hca, {"fw_ver": "20.39.1002", "hca_type": "MT4123"})
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "200 Gb/sec (4X HDR)"}
    fill(hca / "ports/1", port | {"link_layer": "Ethernet", "gid_attrs/ndevs/0": "bond0"})
    fill(hca / "ports/1/counters", dict.fromkeys([*COUNTERS, *_traffic(0, 0)], 0))
    link(hca / "device", pci)
    link(Path(root, "class/infiniband/mlx5_bond_0"), hca)


def nvidia(root, gpus=8, generation=5, widths=None, slot_width=16):
    """Put the stand-in driver's GPUs on the PCI tree, each under a port of slot_width lanes.

    With slot_width None there is no port, as in most VMs. widths maps a GPU to its current width.
    """
    for i in range(gpus):
        now = _link_files("current", generation, (widths or {}).get(i, 16))
        port = f"0000:00:{1 + i:02x}.0" if slot_width else ""
        if port:
            slot = _link_files("max", generation, slot_width)
            _card(root, port, {"vendor": "0x8086", "class": "0x060400"} | now | slot)
        files = {"vendor": "0x10de", "class": "0x030200", "numa_node": i // 4}
        files |= now | _link_files("max", generation, 16)
        _card(root, Path(port, f"0000:{0x18 + 4 * i:02x}:00.0"), files)
