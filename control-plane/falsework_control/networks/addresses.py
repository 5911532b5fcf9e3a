"""Gives out addresses, each to one holder. Callers hold the network's lock, or it is taken here."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address

from django.db.models import Q

from falsework_control.accounts import usage
from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Forbidden, Invalid
from falsework_control.frame.records import parse_id
from falsework_control.networks import catalog
from falsework_control.networks.models import Address, AddressKind, Attachment, Network, Subnet
from falsework_control.networks.schemas import AddressIn, canonical_ip

ADDRESSES = Quota(
    "addresses",
    used=lambda p: Address.objects.filter(project=p).exclude(kind=AddressKind.EPHEMERAL).count(),
    default=50,
)


def named(reference: str) -> Q:
    """An address goes by its id, by its name, and by itself."""
    if found_id := parse_id(reference):
        return Q(id=found_id)
    try:
        return Q(address=canonical_ip(reference))
    except ValueError:
        return Q(name=reference) & ~Q(name="")


def reserve(project: Project, network: Network, wish: AddressIn, *, owns_network: bool) -> Address:
    ADDRESSES.claim(project)
    catalog.lock(network)
    subnets = list(network.subnets.all())
    if wish.address:
        subnet, address = _subnet_of(wish.address, network, subnets, owns_network), wish.address
    else:
        lowest = min((subnet.version for subnet in subnets), default=4)
        subnet, address = next(_free(network, subnets, wish.version or lowest))
    kind = AddressKind.VIRTUAL if wish.virtual else AddressKind.RESERVED
    reserved = subnet.addresses.create(
        project=project, name=wish.name or "", address=address, kind=kind
    )
    _note_reserved(reserved)
    return reserved


def keep(address: Address) -> None:
    """Turns an instance's own address into a reserved one."""
    if address.kind == AddressKind.VIRTUAL:
        raise Conflict("A virtual IP stays one; delete it and reserve it again.", field="kind")
    if address.kind == AddressKind.EPHEMERAL:
        ADDRESSES.claim(address.project)
        address.update(kind=AddressKind.RESERVED)
        _note_reserved(address)


def _note_reserved(address: Address) -> None:
    record(address, "reserved", "It was reserved.", kind=address.kind)
    usage.start(address, item=f"ipv{address.subnet.version}-address")


def release(address: Address) -> None:
    require(address, "delete")
    record(address, "deleted", "It was released.")
    usage.stop(address)
    address.delete()


def require(address: Address, action: str, field: str | None = None) -> None:
    if action in address.actions:
        return
    if address.kind == AddressKind.EPHEMERAL:
        why = "is an instance's own, and goes with it"
    elif address.kind == AddressKind.VIRTUAL:
        why = "is a virtual IP, which guests configure themselves"
    else:
        why = "is attached to an instance" if address.attachment_id else "is not attached"
    raise Conflict(f"{address} {why}.", code="wrong-state", field=field, actions=address.actions)


def complete(network: Network, attachments: Sequence[Attachment]) -> None:
    """Gives each instance an address of each IP version that the network has and it lacks."""
    subnets = list(network.subnets.all())
    bound = Address.objects.filter(attachment__in=attachments).select_related("subnet")
    held = {(each.attachment_id, each.subnet.version) for each in bound}
    for version in sorted({subnet.version for subnet in subnets}):
        lacking = [each for each in attachments if (each.id, version) not in held]
        Address.objects.bulk_create(
            Address(
                attachment=attachment,
                project_id=attachment.project_id,
                subnet=subnet,
                address=address,
                kind=AddressKind.EPHEMERAL,
            )
            for attachment, (subnet, address) in zip(
                lacking, _free(network, subnets, version), strict=False
            )
        )


def _free(network: Network, subnets: list[Subnet], version: int) -> Iterator[tuple[Subnet, str]]:
    """Lowest first. Asking for more than there are is a 409."""
    for subnet in subnets:
        if subnet.version == version:
            taken = map(ip_address, subnet.addresses.values_list("address", flat=True))
            yield from ((subnet, str(free)) for free in subnet.pool.free(taken))
    raise Conflict(
        f"The network {network.name} has no free IPv{version} address.", code="no-free-address"
    )


def _subnet_of(text: str, network: Network, subnets: list[Subnet], owns_network: bool) -> Subnet:
    address = ip_address(text)
    subnet = next((subnet for subnet in subnets if subnet.pool.is_host(address)), None)
    if subnet is None:
        raise Invalid(f"{address} is not a host of any subnet of {network.name}.", field="address")
    if text == subnet.gateway or subnet.addresses.filter(address=text).exists():
        raise Conflict(f"{address} is in use.", code="address-taken", field="address")
    if subnet.pool.is_reserved(address) and not owns_network:
        raise Forbidden(f"{address} is set aside by the network's owner.", field="address")
    return subnet
