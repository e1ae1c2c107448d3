"""Questions about host names and addresses, answered without touching the network."""

from ipaddress import IPv4Address, IPv6Address, ip_address


def parse_ip(host: str) -> IPv4Address | IPv6Address | None:
    """The address that `host` spells out, or None for a name."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = parse_ip(host)
    if address is not None:
        return address.is_loopback
    return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def join_host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
