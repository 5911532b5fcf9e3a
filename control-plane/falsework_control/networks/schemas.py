from ipaddress import IPv6Address, ip_address, ip_network
from typing import Annotated, Literal, Self
from uuid import UUID

from django.conf import settings
from ninja import Field, Schema
from pydantic import AfterValidator, BaseModel, model_validator

from falsework_control.frame.schemas import Description, In, Name, Out, Reference
from falsework_control.networks.links import BondMode, PortRole
from falsework_control.networks.models import AddressKind, Network
from falsework_control.nodes import values


def canonical_ip(text: str) -> str:
    address = ip_address(text.strip())
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"{text!r} has a zone, or is an IPv4 address in disguise")
    return str(address)


def _canonical_cidr(text: str) -> str:
    address, slash, _ = text.partition("/")
    if not slash:
        raise ValueError(f"{text!r} has no prefix length, as in 192.0.2.0/24")
    cidr = ip_network(text.strip(), strict=False)
    if canonical_ip(address) != str(cidr.network_address):
        raise ValueError(f"{text!r} is an address within {cidr}, and not the subnet itself")
    return str(cidr)


IP = Annotated[str, Field(max_length=64), AfterValidator(canonical_ip)]
Cidr = Annotated[str, Field(max_length=64), AfterValidator(_canonical_cidr)]
Domain = Annotated[str, Field(max_length=253, pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]
Mtu = Annotated[int, Field(ge=1280, le=9216)]


class SubnetRoute(In):
    destination: Cidr
    gateway: IP


class AddressRange(In):
    first: IP
    last: IP


class SubnetChange(In):
    """Instances see a change when they are next installed."""

    gateway: IP | None = Field(None, description="Null for none.")
    dns_servers: list[IP] = Field(default_factory=list, max_length=8)
    dns_search: list[Domain] = Field(default_factory=list, max_length=6)
    routes: list[SubnetRoute] = Field(default_factory=list, max_length=64)
    reserved_ranges: list[AddressRange] = Field(
        default_factory=list, max_length=256, description="Never given out unless asked for."
    )


class NewSubnet(SubnetChange):
    cidr: Cidr


class SubnetIn(NewSubnet):
    network: Reference


class SubnetOut(Out):
    network: str = Field(validation_alias="network.name")
    network_id: UUID
    cidr: str
    version: Literal[4, 6]
    gateway: str | None
    dns_servers: list[str]
    dns_search: list[str]
    routes: list[SubnetRoute]
    reserved_ranges: list[AddressRange]


class NetworkIn(In):
    name: Name
    description: Description = ""
    shared: bool = Field(False, description="Open to every project. Operators only.")
    default: bool = Field(False, description="For instances that name no network.")
    vlan: Annotated[int, Field(ge=1, le=4094)] | None = Field(
        None, description="Operators only. Other callers get a free one."
    )
    tagged: bool | None = Field(
        None, description="Whether the guest tags its frames. By default, if there is a VLAN."
    )
    mtu: Mtu = 1500
    subnets: list[NewSubnet] = Field(default_factory=list, max_length=16)


class NetworkChange(In):
    name: Name | None = None
    description: Description | None = None
    default: bool | None = None
    mtu: Mtu | None = None


class NetworkOut(Out):
    name: str
    description: str
    project: str | None = Field(None, validation_alias="project.name")
    project_id: UUID | None
    shared: bool
    default: bool
    vlan: int | None
    tagged: bool
    mtu: int
    isolated: bool = Field(
        description="False if no hook sets switch ports: root on any node may then join it."
    )
    subnets: list[SubnetOut]

    @staticmethod
    def resolve_isolated(_: Network) -> bool:
        return bool(settings.SWITCH_HOOK)


class AddressIn(In):
    name: Name | None = None
    network: Reference | None = Field(None, description="By default, the default network.")
    address: IP | None = Field(None, description="By default, the lowest free one.")
    version: Literal[4, 6] | None = Field(None, description="By default 4, if the network has it.")
    virtual: bool = Field(False, description="For guests to move among themselves.")


class AddressChange(In):
    name: Name | None = None
    kind: Literal["reserved"] | None = Field(
        None, description="Makes an instance's ephemeral address outlive it."
    )


class AddressAttachIn(In):
    instance_id: UUID


class AddressOut(Out):
    name: str
    project: str = Field(validation_alias="project.name")
    project_id: UUID
    address: str
    version: Literal[4, 6] = Field(validation_alias="subnet.version")
    kind: AddressKind
    network: str = Field(validation_alias="subnet.network.name")
    network_id: UUID = Field(validation_alias="subnet.network_id")
    subnet: str = Field(validation_alias="subnet.cidr")
    instance_id: UUID | None = Field(None, validation_alias="attachment.instance_id")
    actions: list[Literal["attach", "detach", "delete"]]


class InstanceAddress(BaseModel):
    address: str
    network: str
    version: Literal[4, 6]
    reserved: bool


class PortIn(In):
    mac: Annotated[str, Field(max_length=64), AfterValidator(values.mac)]
    role: PortRole = PortRole.DATA
    network: Reference | None = Field(None, description="Null: whichever an instance asks for.")
    bond: Name | None = Field(None, description="Ports with the same name form one bond.")
    bond_mode: BondMode | None = Field(None, description="By default 802.3ad.")
    switch_port: str = Field("", max_length=255, description="Passed to the hook as it is.")

    @model_validator(mode="after")
    def fits_its_role(self) -> Self:
        if self.role != PortRole.DATA and (self.network or self.bond):
            raise ValueError("Only a data port has a network or a bond")
        if self.bond_mode and not self.bond:
            raise ValueError("A bond mode needs a bond")
        return self


class PortsIn(In):
    ports: list[PortIn] = Field(max_length=64, description="A NIC left out gets the default.")


class PortOut(Schema):
    mac: str
    role: PortRole
    network: str | None
    network_id: UUID | None
    bond: str | None
    bond_mode: BondMode | None
    switch_port: str
    configured: bool = Field(description="False if this is only the default.")


class PortsOut(Schema):
    ports: list[PortOut]
