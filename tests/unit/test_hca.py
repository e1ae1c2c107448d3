"""RDMA adapters of every make, and their broken files."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.probes.hca.port import HcaPort
from tests.rig import exporter_thread, fakesys

start_exporter = exporter_thread.start_exporter

NAMES = ("transmit_bytes", "receive_bytes", "transmit_packets")


def add_port(sysfs, device, files, port=1):
    for name, value in ({"state": "4: ACTIVE"} | files).items():
        fakesys.put(sysfs / f"class/infiniband/{device}/ports/{port}" / name, value)


def read(port):
    samples = [*port.read_slow(), *port.read_fast()]
    return {(s.metric, s.labels.get("counter")): s.value for s in samples}


def first_port(sysfs):
    return HcaPort(sysfs / "class/infiniband/mlx5_0", "1")


@pytest.mark.parametrize(
    ("files", "traffic"),
    [
        ({"counters/port_xmit_data": 10, "counters/port_rcv_data": 0}, (40, 0, None)),
        ({"counters/port_xmit_data": 1, "counters_ext/port_xmit_data_64": 100}, (400, None, None)),
        (
            {"hw_counters/tx_bytes": 7, "hw_counters/rx_bytes": 8, "hw_counters/tx_pkts": 2},
            (7, 8, 2),
        ),
        (
            {"counters/port_xmit_packets": 9, "counters_ext/port_xmit_packets_64": 0},
            (None, None, 9),
        ),
        ({"../../hw_counters/tx_bytes": 7}, (7, None, None)),
        ({"counters/port_xmit_data": "N/A (no PMA)", "hw_counters/tx_bytes": 7}, (7, None, None)),
        ({"hw_counters/ip4OutOctets": 5, "hw_counters/ip6OutOctets": 6}, (11, None, None)),
        ({"hw_counters/ip4OutOctets": 5, "hw_counters/ip6OutOctets": "?"}, (None, None, None)),
    ],
    ids=[
        "infiniband",
        "mlx4",
        "efa",
        "dead extension",
        "old efa",
        "bnxt_re",
        "irdma",
        "half of irdma",
    ],
)
def test_one_pair_of_byte_counters_for_every_driver(tmp_path, files, traffic):
    add_port(tmp_path, "any", files)

    values = read(HcaPort(tmp_path / "class/infiniband/any", "1"))

    assert tuple(values.get((f"hca_{name}_total", None)) for name in NAMES) == traffic


def test_health_counters_are_sorted_into_families(sysfs):
    standard, vendor = fakesys.counters(0), fakesys.hw_counters(0)

    values = read(first_port(sysfs))

    assert values["hca_errors_total", "symbol_error"] == standard["symbol_error"]
    assert values["hca_discards_total", "port_xmit_discards"] == standard["port_xmit_discards"]
    assert values["hca_link_downed_total", None] == standard["link_downed"]
    assert values["hca_transmit_wait_ticks_total", None] == standard["port_xmit_wait"]
    assert values["hca_congestion_events_total", "np_cnp_sent"] == vendor["np_cnp_sent"]
    assert values["hca_retransmit_events_total", "roce_adp_retrans"] == vendor["roce_adp_retrans"]
    assert (values["hca_pcie_generation", None], values["hca_pcie_width", None]) == (5, 16)
    assert "lifespan" not in {counter for _, counter in values}


def test_counters_stuck_at_their_maximum_are_flagged(sysfs):
    stuck = {
        "local_link_integrity_errors": 15,
        "link_downed": 255,
        "symbol_error": 65535,
        "port_xmit_wait": 2**32 - 1,
        "port_rcv_data": 2**32 - 1,
    }
    for name, value in (stuck | {"port_rcv_errors": 255}).items():
        fakesys.write(sysfs, 0, f"counters/{name}", value)

    values = read(first_port(sysfs))

    assert {name for (m, name), flag in values.items() if m == "hca_saturated" and flag} == set(
        stuck
    )
    assert values["hca_saturated", "port_rcv_errors"] == 0


@pytest.mark.parametrize("name", ["rate", "counters/port_xmit_data", "hw_counters/np_cnp_sent"])
def test_one_unreadable_file_loses_one_series(sysfs, name):
    whole = read(first_port(sysfs))
    path = sysfs / "class/infiniband/mlx5_0/ports/1" / name
    path.unlink()
    path.mkdir()  # it opens, and the read fails, as on newer kernels

    values = read(first_port(sysfs))

    assert values.items() < whole.items()
    assert len(values) == len(whole) - 1


def test_a_counter_never_jumps_to_another_source(tmp_path):
    add_port(tmp_path, "a", {"counters/port_xmit_data": 1, "counters_ext/port_xmit_data_64": 100})
    port = HcaPort(tmp_path / "class/infiniband/a", "1")
    read(port)

    add_port(tmp_path, "a", {"counters_ext/port_xmit_data_64": ""})

    assert ("hca_transmit_bytes_total", None) not in read(port)


def test_a_source_that_never_counts_gives_way(tmp_path):
    add_port(tmp_path, "a", {"counters/port_xmit_data": 0, "hw_counters/tx_bytes": 0})
    port = HcaPort(tmp_path / "class/infiniband/a", "1")
    read(port)

    add_port(tmp_path, "a", {"hw_counters/tx_bytes": 7})

    assert read(port)["hca_transmit_bytes_total", None] == 7


@given(st.binary(max_size=20) | st.text("0123456789.-e: ²N/A", max_size=12).map(str.encode))
def test_any_content_gives_a_plain_number_or_nothing(tmp_path, content):
    add_port(tmp_path, "a", {"counters/port_xmit_data": 0})
    for name in ("state", "rate", "counters/port_xmit_data", "counters/link_downed"):
        (tmp_path / "class/infiniband/a/ports/1" / name).write_bytes(content)

    values = read(HcaPort(tmp_path / "class/infiniband/a", "1"))

    assert all(0 <= value < 1e30 for value in values.values())


def test_every_port_whatever_its_name_comes_and_goes(start_exporter, sysfs):
    exporter = start_exporter("--no-collector.nvidia")
    exporter.until(lambda s: len(s.find("hca_up")) == 2)

    for port in (1, 2):
        add_port(sysfs, "rdmap16s27", {"rate": "2.5 Gb/sec (1X SDR)"}, port)
    rates = {"1": 312.5e6, "2": 312.5e6}
    exporter.until(
        lambda s: s.by("port", "hca_rate_bytes_per_second", device="rdmap16s27") == rates
    )

    shutil.rmtree(sysfs / "class/infiniband/rdmap16s27")
    exporter.until(lambda s: "rdmap16s27" not in s.text)
