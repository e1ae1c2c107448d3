"""Checks that the RDMA ports are up, and at their rate."""

from collections.abc import Iterator

from rigscope_exporter.health.base import NODE, Check, Fault, Verdict
from rigscope_exporter.health.devices import by_model, component_of, fault_of, listed, reporting
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.readings import Reading, devices_with

_FLAPS, _FLAP_SECONDS = 3, 1800
_WAITS_FOR_SUBNET_MANAGER = {2, 3}  # the states init and armed
_DISABLED = 3  # a physical state
_LEAST_PEERS = 3  # with fewer, a port that differs from them is no sign of a fault
_HCA, _UP = ("hca",), ("hca_up",)
_UNUSED = (
    "If the port is not used, set `expect.hca-ports`, or leave its adapter out with "
    "`collector.hca.device-exclude`."
)
_NO_SUBNET_MANAGER = "Check that a subnet manager runs on the fabric (`sminfo`)."


def _is_up(look: Look, port: Reading) -> bool:
    return bool(look.value(port, "hca_up"))


def _fabric(look: Look, ports: list[Reading]) -> list[Reading]:
    """Beside InfiniBand ports, a bond is the node's Ethernet uplink."""
    if any(look.label(port, "hca_info", "link_layer") == "InfiniBand" for port in ports):
        return [port for port in ports if not look.samples(port, "hca_bond_info")]
    return ports


def _has_expected_ports(look: Look) -> bool:
    expected, fabric = look.settings.expect_hca_ports, _fabric(look, listed(look, "port"))
    return expected is not None and sum(_is_up(look, port) for port in fabric) >= expected


def _was_up(look: Look, port: Reading) -> bool:
    return bool(look.highest(("port_up", component_of(port)), _is_up(look, port)))


def _has_no_subnet_manager(look: Look, port: Reading) -> bool:
    return look.value(port, "hca_state") in _WAITS_FOR_SUBNET_MANAGER


def _had_link(look: Look, port: Reading) -> bool:
    """What one look shows: an unused port has no cable, and never had a link to lose."""
    return _has_no_subnet_manager(look, port) or bool(look.value(port, "hca_link_downed_total"))


def _down(look: Look) -> Iterator[Verdict]:
    has_enough = _has_expected_ports(look)
    for port in listed(look, "port"):
        is_used = _was_up(look, port) or (not has_enough and _had_link(look, port))
        if port.error and not port.unread:
            yield fault_of(port, f"cannot be read: {port.error}.")
        elif is_used and look.value(port, "hca_up") == 0:
            if _has_no_subnet_manager(look, port):
                yield fault_of(port, "has a link, but is not active.", _NO_SUBNET_MANAGER)
            else:
                yield fault_of(port, "went down.")


def _never_up(look: Look) -> Iterator[Verdict]:
    ports = reporting(look, "hca_up", "its state")
    if _has_expected_ports(look):
        return
    for peers in by_model(look, ports):
        down = [port for port in peers if not _is_up(look, port)]
        if len(peers) - len(down) < _LEAST_PEERS * len(down):
            continue
        for port in down:
            is_disabled = look.value(port, "hca_physical_state") == _DISABLED
            if not (is_disabled or _was_up(look, port) or _had_link(look, port)):
                up = len(peers) - len(down)
                yield fault_of(port, f"has no link, but {up} other ports of its kind are active.")


def _missing(look: Look) -> Iterator[Verdict]:
    if (expected := look.settings.expect_hca_ports) is None:
        raise CannotCheckError("The setting expect.hca-ports is not set.", is_absent=True)
    if (report := look.snapshot.get("hca")) is None or report.reason in {"starting", "disabled"}:
        look.report("hca")
    fabric = _fabric(look, devices_with(look.snapshot, "port"))
    if any(port.is_pending for port in fabric):
        raise CannotCheckError("The ports have not been read yet.")
    down = [component_of(port) for port in fabric if not _is_up(look, port)]
    if (active := len(fabric) - len(down)) < expected:
        message = f"The node has {active} of the {expected} active RDMA ports that are expected."
        yield Fault(NODE, f"{message} Down: {', '.join(down)}." if down else message)


def _flapping(look: Look) -> Iterator[Verdict]:
    for port in reporting(look, "hca_link_downed_total", "link failures"):
        if (count := look.growth(port, "hca_link_downed_total", _FLAP_SECONDS).total) >= _FLAPS:
            yield fault_of(
                port, f"went down {count:.0f} times within {_FLAP_SECONDS // 60} minutes."
            )


def _gigabits(look: Look, port: Reading) -> float:
    return (look.value(port, "hca_rate_bytes_per_second") or 0) * 8 / 1e9


def _slow(look: Look) -> Iterator[Verdict]:
    ports = reporting(look, "hca_rate_bytes_per_second", "its link rate")
    expected, fabric = look.settings.expect_hca_rate_gbps, _fabric(look, ports)
    for peers in by_model(look, [port for port in ports if _is_up(look, port)]):
        rates = [_gigabits(look, port) for port in peers]
        # Storage ports are often slower on purpose, so only a single slow port is suspect.
        has_one_slow = rates.count(max(rates)) == len(rates) - 1 >= _LEAST_PEERS and not expected
        for port, rate in zip(peers, rates, strict=True):
            earlier = look.highest(("port_rate", component_of(port)), rate)
            start = f"runs at {rate:g} Gb/s, but"
            if expected and rate < expected and any(port is member for member in fabric):
                yield fault_of(port, f"{start} {expected:g} Gb/s is expected.")
            elif rate < earlier:
                yield fault_of(port, f"{start} it ran at {earlier:g} Gb/s before.")
            elif has_one_slow and rate < max(rates):
                yield fault_of(port, f"{start} its peers run at {max(rates):g} Gb/s.")


# fmt: off
CHECKS = (
    Check("hca_down", "critical", "An RDMA port went down",
          "A port is not active, although it was seen active, has counted a link failure, or has "
          "a link and waits for a subnet manager.",
          f"Check the cable, the switch's port and the subnet manager (`ibstat`). {_UNUSED}",
          _down, "RigscopeHcaDown", "1m", "hca_errors", probes=_HCA, watches=_UP),
    Check("hca_ports_missing", "critical", "The node has fewer active RDMA ports than expected",
          "Fewer ports are active than the setting `expect.hca-ports`. Beside InfiniBand ports, "
          "an Ethernet bond is not counted.",
          "Check the cables of the ports that are down (`ibstat`). If an adapter is not listed at "
          "all, see `lspci` and `dmesg`.",
          _missing, "RigscopeHcaPortsMissing", "5m", probes=_HCA, watches=_UP),
    Check("hca_never_up", "warning", "An RDMA port has had no link since the node started",
          "A port searches for a link, while at least three quarters of the ports of its kind are "
          "active.",
          f"Check the cable and the switch's port. {_UNUSED}",
          _never_up, "RigscopeHcaNeverUp", "15m", probes=_HCA, watches=_UP),
    Check("hca_flapping", "warning", "An RDMA port keeps going down",
          f"The port's link failed {_FLAPS} times within {_FLAP_SECONDS // 60} minutes.",
          "Clean and reseat the cable at both ends, and replace the cable if that does not help. "
          "Drain the node until then, because each link failure can end a job.",
          _flapping, "RigscopeHcaFlapping", finding="hca_errors", probes=_HCA),
    Check("hca_slow", "warning", "An RDMA port is slower than it should be",
          "An active port is slower than `expect.hca-rate-gbps`, or than it was before. Without "
          "that setting, a single port that is slower than all its peers counts too.",
          "The link came up with fewer lanes or at a lower speed. Reseat or replace the cable. If "
          "the rate is right, set `expect.hca-rate-gbps` to it and restart the exporter.",
          _slow, "RigscopeHcaSlow", "5m", probes=_HCA),
)
# fmt: on
