"""Rules about the RDMA ports. Their counters are the node's, whichever process caused them."""

from collections import defaultdict
from collections.abc import Iterator

from rigscope.findings.base import LEAST_SECONDS, Observation, Rule, RuleInput
from rigscope.telemetry.summary import PortSummary
from rigscope_exporter.records.units import format_quantity

# A healthy fabric under load has a little of both.
_WAIT_TICKS_PER_SECOND, _NOTICES_PER_SECOND = 10_000, 10
_BUSIEST_SHARE, _LEAST_BYTES_PER_SECOND = 0.8, 100e6


def _ports(run: RuleInput) -> list[PortSummary]:
    return [port for port in run.node.ports if port.seconds]


def listed(counters: dict[str, float]) -> str:
    return ", ".join(f"{name} +{count:.0f}" for name, count in sorted(counters.items()))


def _congestion(run: RuleInput) -> Iterator[Observation]:
    for port in _ports(run):
        limits = defaultdict(lambda: _NOTICES_PER_SECOND, port_xmit_wait=_WAIT_TICKS_PER_SECOND)
        seconds = max(port.seconds, LEAST_SECONDS)
        if high := {k: n for k, n in port.congestion.items() if n / seconds >= limits[k]}:
            advice = "Look for an oversubscribed link or a slow receiver."
            message = f"Port {port.name} was congested ({listed(high)}). {advice}"
            yield message, {"port": port.name, "counters": high}


def _imbalance(run: RuleInput) -> Iterator[Observation]:
    if len(run.node.chosen) == 1:  # one GPU has no use for a second rail
        return
    rails: dict[float | None, dict[str, float]] = defaultdict(dict)  # of equal speed
    for port in _ports(run):
        if port.active and port.transmit_bytes_per_second is not None:
            load = port.transmit_bytes_per_second + (port.receive_bytes_per_second or 0)
            rails[port.rate_bytes_per_second][port.name] = load
    for loads in rails.values():
        busiest, total = max(loads, key=loads.__getitem__), sum(loads.values())
        heavy = len(loads) > 1 and total >= _LEAST_BYTES_PER_SECOND
        if heavy and (share := loads[busiest] / total) >= _BUSIEST_SHARE:
            message = (
                f"Port {busiest} carried {share:.0%} of the {format_quantity(total, 'bytes/s')} "
                f"on {len(loads)} equal ports. Check NCCL_IB_HCA, or the server's list of devices."
            )
            yield message, {"port": busiest, "share": share, "bytes_per_second": total}


# fmt: off
RULES = (
    Rule("hca_congestion", "info",
         f"An RDMA port had {_NOTICES_PER_SECOND} congestion notices a second, or "
         f"{_WAIT_TICKS_PER_SECOND:,} ticks of transmit wait a second",
         _congestion, _ports),
    Rule("hca_imbalance", "warning",
         f"One of several equal ports carried {_BUSIEST_SHARE:.0%} of "
         f"{_LEAST_BYTES_PER_SECOND / 1e6:g} MB/s or more", _imbalance, _ports),
)
# fmt: on
