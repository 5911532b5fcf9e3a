"""What each NIC of a node is for. The NICs are the node's; their use is recorded here."""

from collections.abc import Callable, Sequence

from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.networks import links
from falsework_control.networks.links import BondMode, PortRole, PortSetting
from falsework_control.networks.models import Network, Port
from falsework_control.networks.schemas import PortIn, PortOut
from falsework_control.nodes.models import Node


def settings_of(node: Node) -> list[PortSetting]:
    chosen = [port.setting for port in Port.objects.filter(node=node).order_by("mac")]
    # cloud-init configures nothing at all if it is told of a NIC that it cannot find.
    macs = _inspected_macs(node) or list(dict.fromkeys([*node.macs, *(p.mac for p in chosen)]))
    return links.settle(node.mac, macs, chosen)


def _inspected_macs(node: Node) -> list[str]:
    return [nic["mac"] for nic in node.inventory["nics"]] if node.inventory else []


def describe(node: Node) -> list[PortOut]:
    rows = {port.mac: port for port in Port.objects.filter(node=node).select_related("network")}
    described = []
    for setting in settings_of(node):
        row = rows.get(setting.mac)
        described.append(
            PortOut(
                mac=setting.mac,
                role=setting.role,
                network=str(row.network) if row and setting.network_id else None,
                network_id=setting.network_id,
                bond=setting.bond or None,
                bond_mode=BondMode(setting.bond_mode) if setting.bond else None,
                switch_port=row.switch_port if row else "",
                configured=row is not None,
            )
        )
    return described


def replace(node: Node, wishes: Sequence[PortIn], find: Callable[[str, str], Network]) -> None:
    """Sets all of a node's ports at once, since a bond is right or wrong only as a whole."""
    if node.holder:
        raise Conflict(
            f"The node {node.name} has an instance, whose guest was set up for the present ports.",
            code="in-use",
        )
    ports: list[Port] = []
    for index, wish in enumerate(wishes):
        port = Port(
            node=node,
            mac=wish.mac,
            role=wish.role,
            network=find(wish.network, f"ports.{index}.network") if wish.network else None,
            bond=wish.bond or "",
            bond_mode=wish.bond_mode or (BondMode.LACP if wish.bond else ""),
            switch_port=wish.switch_port,
        )
        if fault := _fault(node, port, ports):
            raise Invalid(fault, field=f"ports.{index}")
        ports.append(port)
    Port.objects.filter(node=node).delete()
    Port.objects.bulk_create(ports)
    record(node, "ports-changed", "Its ports were set.")


def _fault(node: Node, port: Port, earlier: list[Port]) -> str | None:
    if (port.mac == node.mac) != (port.role == PortRole.BOOT):
        return f"The node boots by {node.mac}: that port, and no other, has the role boot."
    if node.inventory and port.mac not in (node.mac, *_inspected_macs(node)):
        return f"The node has no NIC {port.mac}; inspect it again if one was added."
    for other in earlier:
        if other.mac == port.mac:
            return f"{port.mac} is listed twice."
        is_sibling = port.bond and other.bond == port.bond
        if is_sibling and (other.network_id, other.bond_mode) != (port.network_id, port.bond_mode):
            return f"The ports of the bond {port.bond} differ in their network or their mode."
    return None
