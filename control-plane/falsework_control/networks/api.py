from uuid import UUID

from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.frame.problems import Conflict, Forbidden, Invalid, NotFound
from falsework_control.networks import addresses, attachments, catalog, ports
from falsework_control.networks.models import Address, AddressKind, Network, Subnet
from falsework_control.networks.schemas import (
    AddressAttachIn,
    AddressChange,
    AddressIn,
    AddressOut,
    NetworkChange,
    NetworkIn,
    NetworkOut,
    PortsIn,
    PortsOut,
    SubnetChange,
    SubnetIn,
    SubnetOut,
)
from falsework_control.nodes.models import Node

router = Router(tags=["networks"], write=Role.ADMIN)


def _networks() -> QuerySet[Network]:
    return Network.objects.select_related("project").prefetch_related("subnets")


def _subnets() -> QuerySet[Subnet]:
    return Subnet.objects.select_related("network")


def _addresses() -> QuerySet[Address]:
    return Address.objects.select_related("project", "subnet__network", "attachment")


@router.get("/networks", response=list[NetworkOut])
def list_networks(request: Request, shared: bool | None = None) -> QuerySet[Network]:
    networks = request.caller.visible(_networks()).order_by("name")
    return networks if shared is None else networks.filter(project__isnull=shared)


@router.post("/networks", response={201: NetworkOut})
def create_network(request: Request, body: NetworkIn) -> Network:
    caller = request.caller
    for field in ("shared", "vlan"):
        if getattr(body, field) and not caller.is_operator:
            raise Forbidden(f"Only an operator may set {field}.", field=field)
    owner = None if body.shared else caller.project()
    return catalog.create(owner, body, by_operator=caller.is_operator)


@router.get("/networks/{network}", response=NetworkOut)
def show_network(request: Request, network: str) -> Network:
    return request.caller.find(_networks(), network)


@router.patch("/networks/{network}", response=NetworkOut)
def update_network(request: Request, network: str, body: NetworkChange) -> Network:
    found = request.caller.find(_networks(), network)
    catalog.change(found, body)
    return found


@router.delete("/networks/{network}", response={204: None})
def delete_network(request: Request, network: str) -> None:
    """Deletes its subnets too. Refused while an instance, an address or a port is on it."""
    catalog.delete(request.caller.find(Network, network))


@router.get("/subnets", response=list[SubnetOut])
def list_subnets(request: Request, network: str | None = None) -> QuerySet[Subnet]:
    subnets = request.caller.visible(_subnets())
    if network:
        subnets = subnets.filter(network=request.caller.refer(Network, network, "network"))
    return subnets


@router.post("/subnets", response={201: SubnetOut})
def create_subnet(request: Request, body: SubnetIn) -> Subnet:
    network = request.caller.refer(Network, body.network, "network")
    request.caller.require(Role.ADMIN, network.project_id)
    return catalog.add_subnet(network, body)


@router.get("/subnets/{subnet}", response=SubnetOut)
def show_subnet(request: Request, subnet: str) -> Subnet:
    return request.caller.find(_subnets(), subnet)


@router.patch("/subnets/{subnet}", response=SubnetOut)
def update_subnet(request: Request, subnet: str, body: SubnetChange) -> Subnet:
    found = request.caller.find(_subnets(), subnet)
    catalog.change_subnet(found, body)
    return found


@router.delete("/subnets/{subnet}", response={204: None})
def delete_subnet(request: Request, subnet: str) -> None:
    catalog.delete_subnet(request.caller.find(_subnets(), subnet))


@router.get("/addresses", response=list[AddressOut])
def list_addresses(
    request: Request,
    network: str | None = None,
    kind: AddressKind | None = None,
    instance_id: UUID | None = None,
) -> QuerySet[Address]:
    rows = request.caller.visible(_addresses()).order_by("address")
    if network:
        rows = rows.filter(subnet__network=request.caller.refer(Network, network, "network"))
    if instance_id:
        rows = rows.filter(attachment__instance_id=instance_id)
    return rows.filter(kind=kind) if kind else rows


@router.post("/addresses", response={201: AddressOut})
@policy(role=Role.MEMBER)
def create_address(request: Request, body: AddressIn) -> Address:
    """Reserves an address, which outlives any instance that it is attached to."""
    project = request.caller.project()
    if body.network:
        network = catalog.find(project, body.network, "network")
    elif default := catalog.default_for(project):
        network = default
    else:
        raise Invalid("There is no default network, so name one.", field="network")
    owns_network = request.caller.may(Role.ADMIN, network.project_id)
    return addresses.reserve(project, network, body, owns_network=owns_network)


@router.get("/addresses/{address}", response=AddressOut)
def show_address(request: Request, address: str) -> Address:
    """`address` is an id, a name, or the address itself."""
    matches = list(request.caller.visible(Address).filter(addresses.named(address))[:2])
    if not matches:
        raise NotFound(f"There is no address {address!r}.")
    if len(matches) > 1:
        raise Conflict(f"More than one address is {address!r}; give its id.", code="ambiguous-name")
    return request.caller.find(_addresses(), str(matches[0].id))


@router.patch("/addresses/{address}", response=AddressOut)
@policy(role=Role.MEMBER)
def update_address(request: Request, address: str, body: AddressChange) -> Address:
    found = show_address(request, address)
    if body.kind:
        addresses.keep(found)
    if body.name:
        found.update(name=body.name)
    return found


@router.delete("/addresses/{address}", response={204: None})
@policy(role=Role.MEMBER)
def delete_address(request: Request, address: str) -> None:
    addresses.release(show_address(request, address))


@router.post("/addresses/{address}/attach", response=AddressOut)
@policy(role=Role.MEMBER)
def attach_address(request: Request, address: str, body: AddressAttachIn) -> Address:
    """A running guest is not reconfigured: the address reaches its config drive at a reinstall."""
    found = show_address(request, address)
    attachments.attach_address(found, body.instance_id)
    return found


@router.post("/addresses/{address}/detach", response=AddressOut)
@policy(role=Role.MEMBER)
def detach_address(request: Request, address: str) -> Address:
    """A running guest is not reconfigured: take the address off it first."""
    found = show_address(request, address)
    attachments.detach_address(found)
    return found


@router.get("/nodes/{node}/ports", response=PortsOut)
@policy(role=Role.OPERATOR)
def show_node_ports(request: Request, node: str) -> PortsOut:
    return PortsOut(ports=ports.describe(request.caller.find(Node, node)))


@router.put("/nodes/{node}/ports", response=PortsOut)
@policy(role=Role.OPERATOR)
def set_node_ports(request: Request, node: str, body: PortsIn) -> PortsOut:
    """Refused while the node has an instance."""
    found = request.caller.find(Node, node)
    ports.replace(found, body.ports, lambda name, field: request.caller.refer(Network, name, field))
    return PortsOut(ports=ports.describe(found))
