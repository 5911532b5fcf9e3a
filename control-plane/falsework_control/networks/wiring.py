"""How an instance's networks reach it through a node's ports."""

from ipaddress import ip_address, ip_network
from uuid import UUID

from falsework_control.networks import attachments, links, ports
from falsework_control.networks import network_data as document
from falsework_control.networks.links import WiringError as WiringError
from falsework_control.networks.models import Address, Network
from falsework_control.nodes.models import Node


def plan(node: Node, instance_id: UUID, *, uses_vmm: bool) -> list[links.Link]:
    joined = Network.objects.filter(attachments__instance_id=instance_id)
    segments = [network.segment for network in joined.order_by("attachments__position")]
    return links.plan(ports.settings_of(node), segments, uses_vmm=uses_vmm)


def unfit_reason(node: Node, instance_id: UUID, *, uses_vmm: bool) -> str | None:
    """Why the node cannot carry the instance's networks. One whose NICs are unknown may yet."""
    try:
        plan(node, instance_id, uses_vmm=uses_vmm)
    except WiringError as error:
        return str(error) if node.inventory else None
    return None


def network_data(node: Node, instance_id: UUID, *, uses_vmm: bool) -> document.Document:
    """The config drive's `network_data.json`."""
    return document.build(plan(node, instance_id, uses_vmm=uses_vmm), assignments(instance_id))


def assignments(instance_id: UUID) -> list[document.Assignment]:
    return [_assignment(address) for address in attachments.held_by([instance_id])]


def _assignment(address: Address) -> document.Assignment:
    subnet = address.subnet
    return document.Assignment(
        network_id=subnet.network_id,
        address=ip_address(address.address),
        cidr=subnet.pool.cidr,
        gateway=subnet.pool.gateway,
        routes=tuple(
            (ip_network(r["destination"]), ip_address(r["gateway"])) for r in subnet.routes
        ),
        dns_servers=tuple(subnet.dns_servers),
        dns_search=tuple(subnet.dns_search),
    )
