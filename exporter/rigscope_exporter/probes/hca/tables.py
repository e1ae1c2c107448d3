"""The HCA metrics, and the files that each driver keeps them in."""

from typing import NamedTuple

from rigscope_exporter.probes.readings import Metric

_BY_FILE = ("counter",)

# fmt: off
HCA_METRICS = (
    Metric("hca_up", "1 if the port is active and answers. EFA always reports active."),
    Metric("hca_info", "The port's link layer, model and firmware.",
           ("link_layer", "model", "firmware", "driver", "pci_address")),
    Metric("hca_bond_info", "Present if the port is a bond of Ethernet ports."),
    Metric("hca_state", "Port state: 1 down, 2 init, 3 armed, 4 active, 5 active-defer."),
    Metric("hca_physical_state",
           "Physical state: 1 sleep, 2 polling, 3 disabled, 4 training, "
           "5 link up, 6 error recovery, 7 test."),
    Metric("hca_rate_bytes_per_second", "Current link rate, in each direction."),
    Metric("hca_transmit_bytes_total", "Bytes sent. On mlx5, RDMA traffic only."),
    Metric("hca_receive_bytes_total", "Bytes received. On mlx5, RDMA traffic only."),
    Metric("hca_transmit_packets_total", "Packets sent."),
    Metric("hca_receive_packets_total", "Packets received."),
    Metric("hca_transmit_wait_ticks_total",
           "Ticks with data waiting and nothing sent. A tick's length depends on the hardware."),
    Metric("hca_link_downed_total", "Times that the link failed and went down."),
    Metric("hca_errors_total", "Link, packet and operation errors, by sysfs name.", _BY_FILE),
    Metric("hca_discards_total", "Packets dropped, by sysfs name.", _BY_FILE),
    Metric("hca_congestion_events_total", "ECN marks and congestion notices.", _BY_FILE),
    Metric("hca_retransmit_events_total", "Retransmissions and their causes.", _BY_FILE),
    Metric("hca_saturated", "1 if the counter is stuck at its maximum, so its rate reads zero.",
           _BY_FILE),
    Metric("hca_numa_node", "The NUMA node that the adapter is attached to."),
    Metric("hca_pcie_generation", "Current PCIe generation."),
    Metric("hca_pcie_max_generation", "Highest PCIe generation."),
    Metric("hca_pcie_width", "Current PCIe lanes."),
    Metric("hca_pcie_max_width", "Maximum PCIe lanes."),
)
# fmt: on


class Source(NamedTuple):
    """Files whose sum, times the scale, is a metric."""

    files: tuple[str, ...]
    scale: int = 1


def _traffic(standard: str, short: str, irdma: str) -> dict[str, tuple[Source, ...]]:
    word_bytes = 4  # whatever the link's width
    return {
        "bytes": (
            Source((f"counters_ext/port_{standard}_data_64",), word_bytes),
            Source((f"counters/port_{standard}_data",), word_bytes),
            Source((f"hw_counters/{short}_bytes",)),  # EFA, bnxt_re
            Source((f"hw_counters/ip4{irdma}Octets", f"hw_counters/ip6{irdma}Octets")),
        ),
        "packets": (
            Source((f"counters_ext/port_{standard}_packets_64",)),
            Source((f"counters/port_{standard}_packets",)),
            Source((f"hw_counters/{short}_pkts",)),
            Source((f"hw_counters/ip4{irdma}Pkts", f"hw_counters/ip6{irdma}Pkts")),
        ),
    }


WAIT_METRIC = "hca_transmit_wait_ticks_total"

# Read every interval, each from one of its sources: the one with the highest count, or the first.
TRAFFIC = {
    f"hca_{way}_{unit}_total": sources
    for way, names in {"transmit": ("xmit", "tx", "Out"), "receive": ("rcv", "rx", "In")}.items()
    for unit, sources in _traffic(*names).items()
} | {WAIT_METRIC: (Source(("counters/port_xmit_wait",)),)}

# Read less often. An allow-list, because hw_counters/ holds gauges and settings too.
_HEALTH_FILES = {
    "hca_errors_total": """
        symbol_error link_error_recovery port_rcv_errors port_rcv_remote_physical_errors
        port_rcv_switch_relay_errors port_xmit_constraint_errors port_rcv_constraint_errors
        local_link_integrity_errors excessive_buffer_overrun_errors
        req_cqe_error resp_cqe_error rx_icrc_encapsulated
        unresponsive_remote_events impaired_remote_conn_events rdma_read_wr_err rdma_write_wr_err
        rx_roce_errors max_retry_exceeded""",
    "hca_discards_total": """
        port_xmit_discards port_rcv_discards VL15_dropped out_of_buffer rx_drops
        ip4InDiscards ip6InDiscards rx_roce_discards oos_drop_count rx_out_of_buffer""",
    "hca_congestion_events_total": """
        np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled rp_cnp_ignored
        cnpSent cnpHandled cnpIgnored RxECNMrkd""",
    "hca_retransmit_events_total": """
        out_of_sequence packet_seq_err local_ack_timeout_err rnr_nak_retry_err roce_adp_retrans
        retrans_pkts retrans_timeout_events RetransSegs tcpRetransSegs
        to_retransmits seq_err_naks_rcvd""",
    "hca_link_downed_total": "link_downed",
}
HEALTH = {name: metric for metric, names in _HEALTH_FILES.items() for name in names.split()}

# The standard counters stop at these widths instead of wrapping.
_FILES_BY_BITS = {
    4: "local_link_integrity_errors excessive_buffer_overrun_errors",
    8: "link_downed link_error_recovery port_xmit_constraint_errors port_rcv_constraint_errors",
    16: """symbol_error port_rcv_errors port_rcv_remote_physical_errors
           port_rcv_switch_relay_errors port_xmit_discards VL15_dropped""",
    # The last four have 64 bits on most devices, so they get a flag only while they are stuck.
    32: "port_xmit_wait port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets",
}
MAXIMA = {
    f"counters/{name}": 2**bits - 1
    for bits, names in _FILES_BY_BITS.items()
    for name in names.split()
}
