"""Puts instances on networks, and takes them off."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from falsework_control.accounts.models import Project
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Invalid, NotFound
from falsework_control.networks import addresses as address_book
from falsework_control.networks import catalog
from falsework_control.networks.models import Address, AddressKind, Attachment, Network, Subnet
from falsework_control.networks.schemas import InstanceAddress


@transaction.atomic
def attach(
    instance_id: UUID, project: Project, networks: Sequence[str] = (), addresses: Sequence[str] = ()
) -> None:
    """Joins the networks, and those of the reserved addresses; or else the default network."""
    if not Attachment.objects.filter(instance_id=instance_id).exists():
        attach_all([instance_id], project, networks, addresses)


def attach_all(
    instance_ids: Sequence[UUID],
    project: Project,
    networks: Sequence[str],
    addresses: Sequence[str],
) -> None:
    """As `attach`, inside a transaction, for new instances. Only one may have `addresses`."""
    reserved = [_claim(project, reference) for reference in addresses]
    wanted = [catalog.find(project, reference, "networks") for reference in networks]
    wanted = list(dict.fromkeys([*wanted, *(address.subnet.network for address in reserved)]))
    if not wanted and (default := catalog.default_for(project)):
        wanted = [default]
    catalog.lock(*wanted)
    _check_apart(wanted)
    for position, network in enumerate(wanted):
        joined = Attachment.objects.bulk_create(
            Attachment(instance_id=id, network=network, project=project, position=position)
            for id in instance_ids
        )
        for address in reserved:
            if address.subnet.network_id == network.id:
                _bind(address, joined[0])
        address_book.complete(network, joined)


def _claim(project: Project, reference: str) -> Address:
    own = Address.objects.filter(address_book.named(reference), project=project)
    matches = list(own.select_for_update(no_key=True))
    if not matches:
        raise NotFound(f"The project has reserved no address {reference!r}.", field="addresses")
    if len(matches) > 1:
        raise Conflict(
            f"More than one network has {reference}; give the address's id.",
            code="ambiguous-name",
            field="addresses",
        )
    address_book.require(matches[0], "attach", "addresses")
    return matches[0]


def _check_apart(networks: list[Network]) -> None:
    if len(networks) < 2:
        return
    for a, b in combinations(Subnet.objects.filter(network__in=networks), 2):
        if a.network_id != b.network_id and a.pool.cidr.overlaps(b.pool.cidr):
            raise Invalid(
                f"The networks {a.network} and {b.network} overlap, in {a} and {b}.",
                field="networks",
            )


def _bind(address: Address, attachment: Attachment) -> None:
    address.update(attachment=attachment)
    record(address, "attached", "It was attached.", instance_id=attachment.instance_id)


@transaction.atomic
def detach(instance_id: UUID) -> None:
    """Frees the instance's own addresses. Reserved ones stay with their project."""
    # Locked first, since a request may be turning one into a reserved address.
    held = Address.objects.filter(attachment__instance_id=instance_id)
    for address in held.select_for_update(of=["self"]):
        if address.kind == AddressKind.EPHEMERAL:
            address.delete()
        else:
            record(address, "detached", "Its instance was deleted.", instance_id=instance_id)
    Attachment.objects.filter(instance_id=instance_id).delete()


def attach_address(address: Address, instance_id: UUID) -> None:
    address_book.require(address, "attach")
    network = address.subnet.network
    attachments = network.attachments.filter(instance_id=instance_id, project=address.project_id)
    if (attachment := attachments.first()) is None:
        raise NotFound(
            f"The project has no such instance on the network {network.name}.", field="instance_id"
        )
    _bind(address, attachment)


def detach_address(address: Address) -> None:
    """If it was the instance's only address of its kind, the instance is given another."""
    address_book.require(address, "detach")
    attachment = Attachment.objects.get(addresses=address)
    catalog.lock(attachment.network)
    address.update(attachment=None)
    record(address, "detached", "It was detached.", instance_id=attachment.instance_id)
    address_book.complete(attachment.network, [attachment])


def held_by(instance_ids: Iterable[UUID]) -> QuerySet[Address]:
    """By network, in the order that was asked for; then IPv4 before IPv6."""
    held = Address.objects.filter(attachment__instance_id__in=instance_ids)
    return held.select_related("attachment", "subnet__network").order_by(
        "attachment__position", "address"
    )


def addresses_of(instance_ids: Iterable[UUID]) -> dict[UUID, list[InstanceAddress]]:
    found: dict[UUID, list[InstanceAddress]] = {instance_id: [] for instance_id in instance_ids}
    columns = ("attachment__instance_id", "address", "subnet__network__name", "kind")
    for instance_id, address, network, kind in held_by(list(found)).values_list(*columns):
        found[instance_id].append(
            InstanceAddress(
                address=address,
                network=network,
                version=6 if ":" in address else 4,
                reserved=kind == AddressKind.RESERVED,
            )
        )
    return found
