"""Which addresses of a subnet may be given out, and which comes next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

IPAddress = IPv4Address | IPv6Address
IPNetwork = IPv4Network | IPv6Network


@dataclass(frozen=True)
class Pool:
    """A subnet's addresses. Ranges are inclusive, and may overlap."""

    cidr: IPNetwork
    gateway: IPAddress | None = None
    reserved: tuple[tuple[IPAddress, IPAddress], ...] = ()
    routers: tuple[IPAddress, ...] = ()
    """The gateways of other routes."""

    def is_host(self, address: IPAddress) -> bool:
        """Whether a machine may have this address."""
        first, last = self._hosts()
        return address.version == self.cidr.version and first <= int(address) <= last

    def is_neighbour(self, router: IPAddress) -> bool:
        """Whether a host reaches it directly. IPv6 routers often go by a link-local address."""
        return self.is_host(router) or (
            router.version == self.cidr.version == 6 and router.is_link_local
        )

    def is_reserved(self, address: IPAddress) -> bool:
        return any(first <= int(address) <= last for first, last in self._withheld())

    def free(self, taken: Iterable[IPAddress]) -> Iterator[IPAddress]:
        """What is neither withheld nor taken, lowest first. A /64 costs no more than a /24."""
        candidate, last_host = self._hosts()
        end = last_host + 1
        used = [*self._withheld(), *((int(a), int(a)) for a in taken), (end, end)]
        for first, last in sorted(used):
            yield from map(type(self.cidr.network_address), range(candidate, min(first, end)))
            candidate = max(candidate, last + 1)

    def _hosts(self) -> tuple[int, int]:
        first, last = int(self.cidr.network_address), int(self.cidr.broadcast_address)
        if self.cidr.num_addresses <= 2:  # Point-to-point links use both: RFC 3021, RFC 6164.
            return first, last
        # IPv6 has no broadcast, but its first address is the routers' anycast (RFC 4291, 2.6.1).
        return first + 1, last - 1 if self.cidr.version == 4 else last

    def _withheld(self) -> list[tuple[int, int]]:
        routers = [(each, each) for each in (self.gateway, *self.routers) if each is not None]
        return [(int(first), int(last)) for first, last in (*self.reserved, *routers)]
