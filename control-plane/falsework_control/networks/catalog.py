"""Networks and their subnets: making, finding, changing and deleting them."""

import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db.models import F, QuerySet

from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.events.timeline import record
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict, Forbidden, Invalid, NotFound
from falsework_control.frame.records import parse_id
from falsework_control.networks.models import Network, Subnet
from falsework_control.networks.schemas import NetworkChange, NetworkIn, NewSubnet, SubnetChange

MAX_SUBNETS = 64

NETWORKS = Quota("networks", used=lambda p: Network.objects.filter(project=p).count(), default=10)


def find(project: Project, reference: str, field: str) -> Network:
    """The network that a name or id means in a project. Its own come before shared ones."""
    found_id = parse_id(reference)
    usable = _usable_by(project)
    matches = usable.filter(id=found_id) if found_id else usable.filter(name=reference)
    if network := matches.first():
        return network
    raise NotFound(f"There is no network {reference!r}.", field=field)


def default_for(project: Project) -> Network | None:
    return _usable_by(project).filter(default=True).first()


def _usable_by(project: Project) -> QuerySet[Network]:
    usable = Network.objects.filter(Network.visible_to([project.id]))
    return usable.order_by(F("project_id").asc(nulls_last=True))


def lock(*networks: Network) -> None:
    """Every change to a network's subnets or addresses takes this. The order avoids deadlock."""
    for network_id in sorted({network.id for network in networks}):
        lock_until_commit(f"network {network_id}")


def create(owner: Project | None, wish: NetworkIn, *, by_operator: bool) -> Network:
    if owner:
        NETWORKS.claim(owner)
    vlan = wish.vlan if by_operator else _free_vlan()
    if wish.tagged and vlan is None:
        raise Invalid("A tagged network needs a VLAN.", field="tagged")
    if wish.default:
        _clear_default(owner)
    network = Network.objects.create(
        project=owner,
        vlan=vlan,
        tagged=vlan is not None and wish.tagged is not False,
        **wish.model_dump(include={"name", "description", "default", "mtu"}),
    )
    record(network, "created", "It was created.")
    for index, subnet in enumerate(wish.subnets):
        add_subnet(network, subnet, f"subnets.{index}.")
    return network


def _free_vlan() -> int:
    """A tenant who chose a VLAN could choose another tenant's, or the provisioning network's."""
    if not settings.PROJECT_VLANS:
        raise Forbidden("Only an operator may create a network here: no VLANs are set aside.")
    bounds = re.fullmatch(r"(\d+)-(\d+)", settings.PROJECT_VLANS)
    if not (bounds and 1 <= int(bounds[1]) <= int(bounds[2]) <= 4094):
        raise ImproperlyConfigured("FALSEWORK_PROJECT_VLANS must be a range such as 100-199.")
    lock_until_commit("vlans")
    taken = set(Network.objects.values_list("vlan", flat=True))
    free = set(range(int(bounds[1]), int(bounds[2]) + 1)) - taken
    if not free:
        raise Conflict("Every VLAN that is set aside for projects is in use.", code="no-free-vlan")
    return min(free)


def _clear_default(owner: Project | None) -> None:
    lock_until_commit(f"default network {owner and owner.id}")
    for former in Network.objects.filter(project=owner, default=True):
        former.update(default=False)


def change(network: Network, wish: NetworkChange) -> None:
    if wish.default:
        _clear_default(network.project)
    network.update(**wish.changes())
    record(network, "updated", "It was changed.", fields=sorted(wish.changes()))


def delete(network: Network) -> None:
    lock(network)
    record(network, "deleted", "It was deleted.")
    network.delete()


def add_subnet(network: Network, wish: NewSubnet, field_prefix: str = "") -> Subnet:
    lock(network)
    subnet = Subnet(network=network, **wish.model_dump(exclude={"network"}))
    _check(subnet, field_prefix)
    others = list(network.subnets.all())
    if len(others) >= MAX_SUBNETS:
        raise Conflict(f"A network has at most {MAX_SUBNETS} subnets.")
    for other in others:
        if other.pool.cidr.overlaps(subnet.pool.cidr):
            raise Conflict(
                f"{subnet} overlaps {other}.", code="overlap", field=f"{field_prefix}cidr"
            )
    subnet.save()
    record(network, "subnet-added", f"The subnet {subnet} was added.", cidr=subnet.cidr)
    return subnet


def change_subnet(subnet: Subnet, wish: SubnetChange) -> None:
    """An address that a new range covers stays with its holder."""
    lock(subnet.network)
    for name, value in wish.model_dump(exclude_unset=True).items():
        setattr(subnet, name, value)
    _check(subnet, "")
    if subnet.gateway and subnet.addresses.filter(address=subnet.gateway).exists():
        raise Conflict(f"{subnet.gateway} is in use.", code="address-taken", field="gateway")
    subnet.save()
    record(subnet.network, "subnet-updated", f"The subnet {subnet} was changed.", cidr=subnet.cidr)


def delete_subnet(subnet: Subnet) -> None:
    lock(subnet.network)
    record(subnet.network, "subnet-deleted", f"The subnet {subnet} was deleted.", cidr=subnet.cidr)
    subnet.delete()


def _check(subnet: Subnet, field_prefix: str) -> None:
    if faults := {field_prefix + field: message for field, message in _faults(subnet)}:
        raise Invalid(" ".join(faults.values()), errors=faults)


def _faults(subnet: Subnet) -> Iterator[tuple[str, str]]:
    pool = subnet.pool
    start = pool.cidr.network_address
    if start.is_multicast or start.is_loopback or start.is_reserved or start.is_unspecified:
        yield "cidr", f"{subnet} is not a range of unicast addresses."
    routers = [("gateway", subnet.gateway), *(("routes", r["gateway"]) for r in subnet.routes)]
    for field, text in routers:
        if text and not pool.is_neighbour(ip_address(text)):
            yield field, f"The gateway {text} is not a host of {subnet}."
    for route in subnet.routes:
        if ip_network(route["destination"]).version != subnet.version:
            yield "routes", f"{route['destination']} is not of {subnet}'s IP version."
    for first, last in pool.reserved:
        if not (first in pool.cidr and last in pool.cidr and int(first) <= int(last)):
            yield "reserved_ranges", f"{first}-{last} is not a rising range within {subnet}."
