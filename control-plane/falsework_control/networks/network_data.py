"""Writes the config drive's `network_data.json`, in OpenStack's format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any
from uuid import UUID

from falsework_control.networks.allocation import IPAddress, IPNetwork
from falsework_control.networks.links import BondMode, Link, Segment

Document = dict[str, Any]

_EVERYWHERE = {4: ip_network("0.0.0.0/0"), 6: ip_network("::/0")}
_LINK_CHECK_MS = 100


@dataclass(frozen=True)
class Assignment:
    """One address of an instance, with its subnet's settings."""

    network_id: UUID
    address: IPAddress
    cidr: IPNetwork
    gateway: IPAddress | None = None
    routes: tuple[tuple[IPNetwork, IPAddress], ...] = ()
    dns_servers: tuple[str, ...] = ()
    dns_search: tuple[str, ...] = ()


def build(links: Sequence[Link], assignments: Sequence[Assignment]) -> Document:
    """The document. The first assignment of each IP version with a gateway is the way out."""
    entries: list[Document] = []
    link_of: dict[UUID, str] = {}
    networks: list[Document] = []
    in_use = [link for link in links if link.segments]
    for link in in_use or links[:1]:
        entries += _link_entries(link)
        link_of |= {segment.id: _segment_id(link, segment) for segment in link.segments}
    if links and not in_use:
        networks.append({"id": "dhcp", "type": "ipv4_dhcp", "link": _link_id(links[0])})

    addressed = {assignment.network_id for assignment in assignments}
    networks += [
        {"id": f"dhcp-{link}", "type": "ipv4_dhcp", "link": link, "network_id": str(network_id)}
        for network_id, link in link_of.items()
        if network_id not in addressed
    ]
    routed: set[IPNetwork] = set()
    for index, assignment in enumerate(assignments):
        new = [route for route in routes(assignment) if route[0] not in routed]
        routed.update(destination for destination, _ in new)
        earlier = [each for each in assignments[:index] if each.network_id == assignment.network_id]
        static = _static(index, assignment, link_of[assignment.network_id], new)
        networks.append(static | _resolver(assignment, earlier))

    servers = dict.fromkeys(server for each in assignments for server in each.dns_servers)
    services = [{"type": "dns", "address": server} for server in servers]
    return {"links": entries, "networks": networks, "services": services}


def _port_id(mac: str) -> str:
    return f"port-{mac.replace(':', '')}"


def _link_id(link: Link) -> str:
    return f"bond-{link.bond}" if link.bond else _port_id(link.macs[0])


def _segment_id(link: Link, segment: Segment) -> str:
    return f"{_link_id(link)}.{segment.vlan}" if segment.tagged else _link_id(link)


def _link_entries(link: Link) -> Iterator[Document]:
    mtu = max((segment.mtu for segment in link.segments), default=1500)
    vlans = [segment for segment in link.segments if segment.tagged]
    for mac in link.macs:
        port = {"id": _port_id(mac), "type": "phy", "ethernet_mac_address": mac, "mtu": mtu}
        if vlans and not link.bond:
            # cloud-init names a VLAN PARENT.ID, and Linux allows 15 characters: too few after a
            # name such as enp129s0f1np1.
            port["name"] = f"en{mac.replace(':', '')[4:]}"
        yield port
    if link.bond:
        yield _bond(link, mtu)
    for segment in vlans:
        yield {
            "id": _segment_id(link, segment),
            "type": "vlan",
            "vlan_link": _link_id(link),
            "vlan_id": segment.vlan,
            "vlan_mac_address": link.macs[0],
            "mtu": segment.mtu,
        }


def _bond(link: Link, mtu: int) -> Document:
    bond = {
        "id": _link_id(link),
        "type": "bond",
        "ethernet_mac_address": link.macs[0],
        "mtu": mtu,
        "bond_links": [_port_id(mac) for mac in link.macs],
        "bond_mode": link.bond_mode,
        "bond_miimon": _LINK_CHECK_MS,
    }
    if link.bond_mode in (BondMode.LACP, BondMode.BALANCE_XOR):
        bond["bond_xmit_hash_policy"] = "layer3+4"
    return bond


def routes(assignment: Assignment) -> Iterator[tuple[IPNetwork, IPAddress]]:
    if assignment.gateway is not None:
        yield _EVERYWHERE[assignment.cidr.version], assignment.gateway
    yield from assignment.routes


def _static(
    index: int, assignment: Assignment, link: str, routes: list[tuple[IPNetwork, IPAddress]]
) -> Document:
    return {
        "id": f"network{index}",
        "network_id": str(assignment.network_id),
        "type": f"ipv{assignment.cidr.version}",
        "link": link,
        "ip_address": str(assignment.address),
        "netmask": str(assignment.cidr.netmask),
        "routes": [
            {"network": str(to.network_address), "netmask": str(to.netmask), "gateway": str(via)}
            for to, via in routes
        ],
    }


def _resolver(assignment: Assignment, earlier: Sequence[Assignment]) -> Document:
    """Two keys of cloud-init's own: `services` cannot say which link a server is reached by.

    It joins the lists of a link's addresses, so what an earlier one has named is left out.
    """
    known = {name for each in earlier for name in (*each.dns_servers, *each.dns_search)}
    lists = {"dns_nameservers": assignment.dns_servers, "dns_search": assignment.dns_search}
    new = {key: [name for name in names if name not in known] for key, names in lists.items()}
    return {key: names for key, names in new.items() if names}
