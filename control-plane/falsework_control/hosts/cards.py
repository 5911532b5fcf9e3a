"""A machine's network cards: one for each of its instance's networks."""

from collections import defaultdict
from collections.abc import Collection
from ipaddress import ip_interface
from typing import Any
from uuid import UUID

from django.db.models import Q

from falsework_control.frame.problems import Conflict
from falsework_control.hosts import qos
from falsework_control.hosts.models import Interface, InterfaceKind, MacBlock, Machine
from falsework_control.networks import links, network_data, wiring
from falsework_control.networks.models import Address, AddressKind, Attachment, Subnet

_PREFIX = "06fa"
_NUMBERS = 1 << 16


def add(machine: Machine) -> None:
    """The caller holds the scheduler's turn."""
    for attachment in Attachment.objects.filter(instance_id=machine.id).order_by("position"):
        machine.interfaces.create(
            project=machine.project,
            name=f"net{attachment.position}",
            kind=InterfaceKind.NETWORK,
            attachment=attachment,
            mac=_free_mac(machine.project_id),
        )


def _free_mac(project_id: UUID) -> str:
    """Each is used again as late as can be, since neighbours remember them."""
    block = MacBlock.objects.filter(project=project_id).first()
    if block is None:
        taken = set(MacBlock.objects.values_list("number", flat=True))
        number = next((number for number in range(_NUMBERS) if number not in taken), None)
        if number is None:
            raise Conflict(f"Only {_NUMBERS:,} projects can have VMs.")
        block = MacBlock(number=number, project_id=project_id)
    for _ in range(_NUMBERS):
        block.last_used = (block.last_used + 1) % _NUMBERS
        mac = bytes.fromhex(f"{_PREFIX}{block.number:04x}{block.last_used:04x}").hex(":")
        if not Interface.objects.filter(mac=mac).exists():
            block.save()
            return mac
    raise Conflict(f"A project's VMs may have {_NUMBERS:,} network cards.")


def config(machine: Machine) -> network_data.Document:
    """For the config drive. The switch tags the frames, so the guest sees no VLAN."""
    cards = machine.interfaces.filter(kind=InterfaceKind.NETWORK)
    columns = (
        "mac",
        "attachment__network",
        "attachment__network__name",
        "attachment__network__mtu",
    )
    wired = [
        links.Link([mac], segments=[links.Segment(network_id, name, mtu=mtu)])
        for mac, network_id, name, mtu in cards.order_by("attachment__position").values_list(
            *columns
        )
    ]
    return network_data.build(wired, wiring.assignments(machine.id))


def ports(machine_ids: Collection[UUID]) -> dict[UUID, list[dict[str, Any]]]:
    """What the switch is to know of each machine's cards, in their order."""
    cards = Interface.objects.filter(machine__in=machine_ids, kind=InterfaceKind.NETWORK)
    networks = cards.values("attachment__network")
    addressed = set(Subnet.objects.filter(network__in=networks).values_list("network", flat=True))
    # Any of a project's VMs may take one of its virtual IPs.
    virtual = Q(kind=AddressKind.VIRTUAL, project__in=cards.values("project"))
    held = Address.objects.filter(Q(attachment__instance_id__in=machine_ids) | virtual)
    usable = defaultdict(list)
    columns = ("address", "attachment", "project", "subnet__network")
    for address, attachment_id, *owner in held.order_by("address").values_list(*columns):
        usable[attachment_id or tuple(owner)].append(address)

    found: dict[UUID, list[dict[str, Any]]] = {machine_id: [] for machine_id in machine_ids}
    for card in cards.select_related("attachment__network").order_by("attachment__position"):
        assert card.attachment
        network = card.attachment.network
        addresses = usable[card.attachment_id] + usable[card.project_id, network.id]
        port = {
            "id": card.id,
            "mac": card.mac.replace(":", ""),
            "vlan": network.vlan,
            "mtu": network.mtu,
            "addresses": addresses if network.id in addressed else None,
            "share": qos.share(card),
        }
        found[card.machine_id].append(port)
    return found


def settings(machine_id: UUID) -> dict[str, Any]:
    """What the config drive would have told the guest, for a service that has its one card."""
    assignments = wiring.assignments(machine_id)
    routes = {to: via for each in reversed(assignments) for to, via in network_data.routes(each)}
    return {
        "addresses": [
            str(ip_interface((str(it.address), it.cidr.prefixlen))) for it in assignments
        ],
        "routes": [{"to": str(to), "gateway": str(via)} for to, via in routes.items()],
        "dns_servers": list(dict.fromkeys(one for it in assignments for one in it.dns_servers)),
    }
