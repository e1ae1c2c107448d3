"""Checks of the RDMA ports' counters. They are the node's, whichever process caused them."""

from collections.abc import Iterator

from rigscope_exporter.health.base import Check, Verdict
from rigscope_exporter.health.devices import fault_of, reporting
from rigscope_exporter.health.look import Growth, Look
from rigscope_exporter.probes.readings import Reading

_WINDOW_SECONDS = 300
_LOST_PER_SECOND = 1  # a healthy fabric under load loses a packet now and then
_WAIT_TICKS_PER_SECOND, _NOTICES_PER_SECOND = 1_000_000, 1000
_FULL_SHARE = 0.9
_RECEIVER_DROPS = {"out_of_buffer", "rx_out_of_buffer", "rnr_nak_retry_err"}
_RECEIVER_FIX = "The receiver had no buffer ready: look at the program, not the cable."
_HCA = ("hca",)
_RECENTLY = f"in the last {_WINDOW_SECONDS // 60} minutes"


def _growth(look: Look, port: Reading, *metrics: str) -> Growth:
    parts = [look.growth(port, metric, _WINDOW_SECONDS) for metric in metrics]
    counts = {name: count for part in parts for name, count in part.counts.items()}
    return Growth(counts, parts[0].seconds)


def _errors(look: Look) -> Iterator[Verdict]:
    for port in reporting(look, "hca_errors_total", "errors"):
        growth = _growth(look, port, "hca_errors_total")
        if failures := _growth(look, port, "hca_link_downed_total").total:
            growth.counts["link_downed"] = failures
        if growth.counts:
            yield fault_of(port, f"counted new errors ({growth}).")


def _packet_loss(look: Look) -> Iterator[Verdict]:
    for port in reporting(look, "hca_up", "its state"):
        growth = _growth(look, port, "hca_discards_total", "hca_retransmit_events_total")
        if growth.total > 1 and growth.per_second >= _LOST_PER_SECOND:
            fix = _RECEIVER_FIX if growth.counts.keys() <= _RECEIVER_DROPS else ""
            yield fault_of(port, f"drops packets or sends them again ({growth}).", fix)


def _congested(look: Look) -> Iterator[Verdict]:
    for port in reporting(look, "hca_up", "its state"):
        ticks = _growth(look, port, "hca_transmit_wait_ticks_total").per_second
        notices = _growth(look, port, "hca_congestion_events_total").per_second
        if ticks > _WAIT_TICKS_PER_SECOND:
            yield fault_of(port, f"is congested: it waits {ticks:,.0f} ticks a second to send.")
        elif notices > _NOTICES_PER_SECOND:
            yield fault_of(port, f"is congested: it counts {notices:,.0f} notices a second.")


def _full(look: Look) -> Iterator[Verdict]:
    for port in reporting(look, "hca_rate_bytes_per_second", "its link rate"):
        rate = look.value(port, "hca_rate_bytes_per_second")
        ways = (_growth(look, port, f"hca_{way}_bytes_total") for way in ("transmit", "receive"))
        if max(way.per_second for way in ways) > _FULL_SHARE * (rate or float("inf")):
            yield fault_of(port, f"uses over {_FULL_SHARE:.0%} of its link rate.")


def _saturated(look: Look) -> Iterator[Verdict]:
    for port in reporting(look, "hca_saturated", "counters that can fill up"):
        if stuck := [s.labels["counter"] for s in look.samples(port, "hca_saturated") if s.value]:
            what = f"has counters that are stuck at their maximum: {', '.join(stuck)}."
            yield fault_of(port, what, counter=stuck[0])


# fmt: off
CHECKS = (
    Check("hca_errors", "warning", "An RDMA port's errors are rising",
          f"The port counted a link, packet or operation error {_RECENTLY}.",
          "Symbol and receive errors point to the cable, a transceiver or the switch's port. "
          "Completion errors may be caused by a job.",
          _errors, "RigscopeHcaErrors", "10m", probes=_HCA),
    Check("hca_packet_loss", "warning", "An RDMA port keeps losing packets",
          f"On average {_RECENTLY}, the port dropped a packet or sent one again at least once a "
          "second.",
          "Check the cable and the switch's port. On RoCE, also check that PFC and ECN are set "
          "alike on the adapter and the switch.",
          _packet_loss, "RigscopeHcaPacketLoss", "10m", "hca_errors", probes=_HCA),
    Check("hca_congested", "info", "An RDMA port is congested",
          f"On average {_RECENTLY}, the port had over {_WAIT_TICKS_PER_SECOND:,} ticks of "
          f"transmit wait or {_NOTICES_PER_SECOND:,} congestion notices a second.",
          "Look for an oversubscribed uplink or a slow receiver.",
          _congested, "RigscopeHcaCongested", "15m", "hca_congestion", probes=_HCA),
    Check("hca_link_full", "info", "An RDMA port is nearly full",
          f"On average {_RECENTLY}, the port used over {_FULL_SHARE:.0%} of its link rate.",
          "The network is the limit. On the Fabric dashboard, check that the other ports carry "
          "their share.",
          _full, "RigscopeHcaLinkFull", "15m", probes=_HCA),
    Check("hca_counter_saturated", "info", "An RDMA port's counter is stuck at its maximum",
          "The counter no longer rises, so the checks that use it cannot fail.",
          "Find out why it filled up, then reset it with `perfquery -R -C DEVICE -P PORT`.",
          _saturated, "RigscopeHcaCounterSaturated", "15m", probes=_HCA),
)
# fmt: on
