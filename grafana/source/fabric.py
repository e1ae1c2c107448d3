"""The Fabric dashboard: is the network the limit?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, node_variables, run_regions
from grafana.source.hardware import NO_HCA, PORT, rdma_traffic
from grafana.source.panels import (
    BAD,
    GOOD,
    QUIET,
    About,
    Column,
    Panel,
    figure,
    graph,
    listing,
)
from grafana.source.problems import port_problem_count
from grafana.source.queries import HERE, here, joined, labelled, rate_here

_NONE = "No adapter"
_FAULTS = ("hca_errors_total", "hca_discards_total")
_SENT, _RECEIVED = (rate_here(f"hca_{way}_bytes_total") for way in ("transmit", "receive"))
_RATE = f"({here('hca_rate_bytes_per_second')} > 0 and {here('hca_up')} == 1)"


def _by_port(query: str) -> str:
    return joined(f"sum by (device, port) ({query})", "name", "device", "port", gap="/")


def _rise(*metrics: str, span: str = "$__rate_interval", how: str = "rate") -> str:
    """Their counters have different names, so `or` keeps them all."""
    return " or ".join(f"{how}({here(metric)}[{span}])" for metric in metrics)


def _tiles() -> list[Panel]:
    ports = f" and on () {here('hca_up')}"
    traffic = f"({_SENT} + {_RECEIVED} and {here('hca_up')} == 1)"
    return [
        figure(
            About(
                "Port problems",
                "The problems that the health checks find on RDMA ports.",
                when_empty=_NONE,
            ),
            f"({port_problem_count(HERE)}){ports}",
            zero_is_good=True,
        ),
        figure(
            About(
                "Highest link utilisation",
                "The busiest port's traffic as a share of its link rate. "
                "Near 100%, the network is the limit.",
                "percentunit",
                _NONE,
            ),
            f"max({_SENT} / {_RATE} > {_RECEIVED} / {_RATE} or {_RECEIVED} / {_RATE})",
        ),
        figure(About("Sent", "The total for all ports.", "bps", _NONE), f"8 * sum({_SENT})"),
        figure(
            About("Received", "The total for all ports.", "bps", _NONE), f"8 * sum({_RECEIVED})"
        ),
        figure(
            About(
                "Busiest port",
                "The busiest port's traffic divided by the mean of the active ports. "
                "1 means that traffic is evenly balanced.",
                "suffix:x the mean",
                "No traffic",
            ),
            f"max({traffic}) / (avg({traffic}) > 0)",
        ).decimals(1),
        figure(
            About("Errors", "Errors and discards in the time shown.", "short", _NONE),
            f"round(sum({_rise(*_FAULTS, span='$__range', how='increase')}))",
            zero_is_good=True,
        ),
    ]


def _ports() -> Panel:
    up = here("hca_up")
    is_faulty = here("health_problem", 'severity="critical"')
    was_up = f"{up} == 0 and on (device, port) {is_faulty}"
    states = {"1": ("up", GOOD), "2": ("went down", BAD), "0": ("unused", QUIET)}

    def counted(*metrics: str) -> str:
        return f"round({_by_port(_rise(*metrics, span='$__range', how='increase'))})"

    return listing(
        About(
            "Ports",
            "Counts are for the time shown. A stuck counter is at its maximum, and so reads zero.",
            when_empty="No RDMA adapter",
        ),
        [
            Column("Port", label="name", width=150),
            Column("State", _by_port(f"2 + ({was_up}) or {up}"), meanings=states),
            Column("Rate", _by_port(f"8 * {_RATE}"), unit="bps"),
            Column(
                "Slower than best",
                _by_port(f"1 - {_RATE} / on () group_left () max({_RATE})"),
                unit="percentunit",
                limits=(0.01, 2),
            ),
            Column("Sent", _by_port(f"{_SENT} / {_RATE}"), unit="percentunit", limits=(0.9, 2)),
            Column(
                "Received", _by_port(f"{_RECEIVED} / {_RATE}"), unit="percentunit", limits=(0.9, 2)
            ),
            Column("Errors", counted(*_FAULTS), limits=(1, 1)),
            Column("Times down", counted("hca_link_downed_total"), limits=(1, 2)),
            Column("Congestion", counted("hca_congestion_events_total"), unit="short"),
            Column("Stuck counters", _by_port(here("hca_saturated")), limits=(1, 99)),
        ],
        size=(24, 10),
        sort="Port",
    )


def _traffic() -> list[Panel]:
    def lines(way: str) -> str:
        kernel = f"sum({rate_here(f'host_network_{way}_bytes_total')})"
        ports = _by_port(rate_here(f"hca_{way}_bytes_total"))
        return f"8 * ({ports} or {labelled(kernel, name='not RDMA')})"

    how = "Each RDMA port, and all the traffic that goes through the kernel."
    return [
        graph(About(f"Traffic {title}", how, "bps"), {"{{name}}": lines(way)}, width=12)
        for title, way in (("sent", "transmit"), ("received", "receive"))
    ]


def _trouble() -> list[Panel]:
    def per_port(title: str, how_to_read: str, *metrics: str) -> Panel:
        query = f"sum by (device, port) ({_rise(*metrics)})"
        return graph(About(title, how_to_read, "suffix:/s", NO_HCA), {PORT: query}, width=6)

    return [
        per_port(
            "Waiting to send",
            "Ticks in which the port had data but could not send it. "
            "The cause is a slow receiver or a congested link further on.",
            "hca_transmit_wait_ticks_total",
        ),
        per_port(
            "Congestion notices", "ECN marks and CNPs, on RoCE.", "hca_congestion_events_total"
        ),
        per_port(
            "Retransmissions", "Packets that were lost or late.", "hca_retransmit_events_total"
        ),
        per_port(
            "Errors and discards", "Continuous errors suggest a bad cable or transceiver.", *_FAULTS
        ),
    ]


def build() -> dashboard.Dashboard:
    rows = {
        "": [*_tiles(), _ports(), *_traffic()],
        "RDMA link utilisation, congestion and errors over time...": [*rdma_traffic(), *_trouble()],
    }
    return board(
        "Fabric",
        "Is the network the limit?",
        since="now-15m",
        variables=node_variables(),
        rows=rows,
    ).annotation(run_regions())
