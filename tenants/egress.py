"""Where a tenant's flows may connect: public addresses, and what the operator allowed."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


def _networks(*blocks: str) -> tuple[Network, ...]:
    return tuple(map(ip_network, blocks))


# The blocks are spelled out because the answers of `ipaddress` differ between patch releases of Python.
NEVER = _networks(
    *("169.254.0.0/16", "fe80::/10"),  # Link-local, where clouds serve a machine's credentials.
    *("100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::254/128", "fd20:ce::254/128"),  # Clouds that differ.
    *("0.0.0.0/8", "::/128"),  # No host at all, though a connection reaches this machine.
    *("224.0.0.0/4", "255.255.255.255/32", "ff00::/8"),  # Multicast and broadcast.
)
NOT_PUBLIC = _networks(
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
    *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
    *("240.0.0.0/4", "2001::/23", "2001:db8::/32", "3fff::/20"),
)
GLOBAL_IPV6 = IPv6Network("2000::/3")
NAT64 = IPv6Network("64:ff9b::/96")
# These may end in an IPv4 address too, but only the local network knows.
MAYBE_IPV4 = _networks("64:ff9b:1::/48", "::ffff:0:0:0/96")

HOST_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)*(?!\d+\Z|0x)[a-z0-9_-]{1,63}")


class EgressRules:
    """One tenant's rules. Targets are as `normalize_target` gives them."""

    def __init__(self, tenant: str, targets: Iterable[str] = ()) -> None:
        self.tenant = tenant
        self.targets = frozenset(targets)
        self._names = {target for target in self.targets if HOST_NAME.fullmatch(target)}
        self._suffixes = tuple(name[1:] for name in self._names if name.startswith("*."))
        self._networks = _networks(*(self.targets - self._names))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EgressRules) and (self.tenant, self.targets) == (other.tenant, other.targets)

    def __hash__(self) -> int:
        return hash((self.tenant, self.targets))

    def refusal(self, host: str, ip: str) -> str | None:
        """Why `host` may not be dialled at `ip`, or None if it may. The text never says what a name resolved to."""
        name = host.lower().strip("[]").removesuffix(".")
        dialled = ip_address(ip.partition("%")[0])
        reached = _reached(dialled)
        if _never(reached):
            return f"{name} is a link-local, multicast or unspecified address, which no flow may call"
        if (
            _public(reached)
            or name in self._names
            or name.endswith(self._suffixes)
            or _within(reached, self._networks)
            or _within(dialled, self._networks)
        ):
            return None
        return f"{name} is not a public address; to allow it, run `farend tenant allow {self.tenant} {name}`"


def normalize_target(text: str) -> str:
    """The one spelling of a host name, wildcard, address or network. Anything else is a ValueError with advice."""
    typed = text.strip()
    try:
        interface = ip_interface(typed.strip("[]"))
    except ValueError:
        return _normalize_name(typed)
    network = interface.network
    if interface.ip != network.network_address:
        raise ValueError(f"“{typed}” is ambiguous: write the host {interface.ip}, or the network {network}.")
    if any(network[0] in block and network[-1] in block for block in NEVER):
        raise ValueError(f"“{typed}” is link-local, multicast or unspecified, and can never be allowed.")
    return str(network.network_address if network.num_addresses == 1 else network)


def _normalize_name(typed: str) -> str:
    try:
        name = typed.encode("idna").decode().lower().removesuffix(".")
    except UnicodeError:
        name = ""
    if len(name) > 253 or not HOST_NAME.fullmatch(name):
        raise ValueError(
            f"“{typed}” is not a host or a network. Write billing.internal, *.corp.example, 10.0.0.7 or 10.20.0.0/16, "
            "with no scheme, port or path."
        )
    return name


def _reached(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it stands for one."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _never(address: Address) -> bool:
    return _within(address, NEVER) or (_within(address, MAYBE_IPV4) and IPv4Address(address.packed[-4:]).is_link_local)


def _public(address: Address) -> bool:
    return (address.version == 4 or address in GLOBAL_IPV6) and not _within(address, NOT_PUBLIC)


def _within(address: Address, networks: tuple[Network, ...]) -> bool:
    return any(address in network for network in networks)
