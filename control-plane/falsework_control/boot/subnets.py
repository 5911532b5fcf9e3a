"""FALSEWORK_BOOT_DHCP: the subnets that nodes boot on, and who gives out addresses in each."""

from dataclasses import dataclass
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Network
from itertools import combinations


class Mode(StrEnum):
    RANGE = "range"
    """We give out addresses, on the link or through a relay."""
    PROXY = "proxy"
    """The site's server gives out addresses, and we add what to boot."""
    EXTERNAL = "external"
    """The site's server does both."""


@dataclass(frozen=True)
class Subnet:
    network: IPv4Network
    mode: Mode
    span: tuple[IPv4Address, IPv4Address] | None = None
    router: IPv4Address | None = None


def parse(text: str) -> list[Subnet]:
    """Raises ValueError, with the cause."""
    subnets = [_subnet(*entry.split()) for entry in text.split(",") if entry.strip()]
    if not subnets:
        raise ValueError("it names no subnet")
    for one, other in combinations(subnets, 2):
        if one.network.overlaps(other.network):
            raise ValueError(f"{one.network} overlaps {other.network}")
    return subnets


def _subnet(cidr: str, *words: str) -> Subnet:
    network = IPv4Network(cidr)
    if words in ((Mode.PROXY,), (Mode.EXTERNAL,)):
        return Subnet(network, Mode(words[0]))

    def address(text: str) -> IPv4Address:
        found = IPv4Address(text)
        if not network.network_address < found < network.broadcast_address:
            raise ValueError(f"{found} is not a host of {network}")
        return found

    options = dict(word.partition("=")[::2] for word in words)
    if len(options) < len(words) or options.keys() - {"router"} != {"range"}:
        raise ValueError(f"{cidr} needs range=FIRST-LAST [router=ADDRESS], proxy or external")
    first, last = map(address, options["range"].partition("-")[::2])
    if first > last:
        raise ValueError(f"the range {first}-{last} runs backwards")
    router = address(options["router"]) if "router" in options else None
    if router and first <= router <= last:
        raise ValueError(f"the router {router} lies inside the range")
    return Subnet(network, Mode.RANGE, (first, last), router)
