"""Decides which of a node's ports carries which of an instance's networks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from uuid import UUID


class PortRole(StrEnum):
    BOOT = "boot"
    DATA = "data"
    UNUSED = "unused"


class BondMode(StrEnum):
    LACP = "802.3ad"
    ACTIVE_BACKUP = "active-backup"
    BALANCE_XOR = "balance-xor"
    BALANCE_RR = "balance-rr"
    BALANCE_TLB = "balance-tlb"
    BALANCE_ALB = "balance-alb"


class WiringError(Exception):
    """A node's ports cannot carry an instance's networks."""


@dataclass(frozen=True)
class PortSetting:
    """What one NIC is for. A data port with no network takes whichever the instance asks for."""

    mac: str
    role: PortRole
    network_id: UUID | None = None
    bond: str = ""
    bond_mode: str = ""


@dataclass(frozen=True)
class Segment:
    """A network, as layer 2 sees it."""

    id: UUID
    name: str
    vlan: int | None = None
    tagged: bool = False
    mtu: int = 1500


@dataclass
class Link:
    """One data port, or one bond of them, and what it carries."""

    macs: list[str]
    bond: str = ""
    bond_mode: str = ""
    network_id: UUID | None = None
    segments: list[Segment] = field(default_factory=list)

    def has_room_for(self, segment: Segment) -> bool:
        if segment.tagged:
            return all(other.vlan != segment.vlan for other in self.segments)
        return self.network_id in (None, segment.id) and all(s.tagged for s in self.segments)


def settle(boot_mac: str, macs: Sequence[str], chosen: Sequence[PortSetting]) -> list[PortSetting]:
    """Every NIC's setting, boot NIC first: the operator's choice, or else the default.

    By default the first NIC after the boot NIC is a data port, unless the operator has chosen
    another data port that takes any network.
    """
    others = [mac for mac in macs if mac != boot_mac]
    settings = {port.mac: port for port in chosen if port.mac in others}
    if others and not any(p.role == PortRole.DATA and not p.network_id for p in settings.values()):
        settings.setdefault(others[0], PortSetting(others[0], PortRole.DATA))
    return [
        PortSetting(boot_mac, PortRole.BOOT),
        *(settings.get(mac, PortSetting(mac, PortRole.UNUSED)) for mac in others),
    ]


def plan(
    ports: Sequence[PortSetting], segments: Sequence[Segment], *, uses_vmm: bool
) -> list[Link]:
    """The node's data links, with every segment placed on one of them."""
    links = _data_links(ports)
    if not links and not uses_vmm:
        links = [Link([port.mac]) for port in ports if port.role == PortRole.BOOT]
    if segments and not links:
        raise WiringError("The node has no data port, and its boot port is the VMM's.")
    # Untagged segments go first, since each needs a link to itself.
    for segment in sorted(segments, key=lambda segment: segment.tagged):
        _link_for(segment, links).segments.append(segment)
    return links


def _data_links(ports: Sequence[PortSetting]) -> list[Link]:
    links: dict[str, Link] = {}
    for port in ports:
        if port.role == PortRole.DATA:
            link = Link([], port.bond, port.bond_mode, port.network_id)
            links.setdefault(port.bond or port.mac, link).macs.append(port.mac)
    return list(links.values())


def _link_for(segment: Segment, links: list[Link]) -> Link:
    own = [link for link in links if link.network_id == segment.id]
    # A tagged segment joins a link that is already in use before it brings up another.
    for link in own or sorted(links, key=lambda link: not link.segments):
        if link.has_room_for(segment):
            return link
    raise WiringError(f"The node has no data port left for the network {segment.name}.")
