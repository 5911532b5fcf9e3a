from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from ninja import Schema
from pydantic import Field, StrictBool

from falsework_control.frame.schemas import In, Label, Labels, Name, Out
from falsework_control.hosts import placement
from falsework_control.hosts.models import Host, HostState, Interface, InterfaceKind

CpuRatio = Annotated[float, Field(ge=0.1, le=64, description="Virtual CPUs for each real one.")]
Rate = Annotated[int, Field(ge=1 << 12, le=1 << 40)]
Capacity = Annotated[
    Rate | None, Field(description="What it can always deliver. With null, it guarantees nothing.")
]
Qos = Annotated[StrictBool, Field(description="Whether guarantees, limits and weights apply.")]


class HostIn(In):
    name: Name
    zone: Label | None = None
    rack: Label | None = None
    tags: Labels = Field([], description="They count as a node's do.")
    cpu_ratio: CpuRatio = 4
    disk_bytes_per_second: Capacity = None
    network_bytes_per_second: Capacity = None
    qos: Qos = True


class HostChange(In):
    name: Name | None = None
    zone: Label | None = Field(None, description="Null removes it.")
    rack: Label | None = Field(None, description="Null removes it.")
    tags: Labels | None = None
    cpu_ratio: CpuRatio | None = None
    disk_bytes_per_second: Capacity = None
    network_bytes_per_second: Capacity = None
    qos: Qos | None = None
    draining: StrictBool | None = Field(None, description="Take no VM, and move all away.")

    def changes(self) -> dict[str, Any]:
        rates = {"disk_bytes_per_second", "network_bytes_per_second"}
        places = {
            name: getattr(self, name) or "" for name in {"zone", "rack"} & self.model_fields_set
        }
        return super().changes() | places | self.model_dump(include=rates, exclude_unset=True)


class HostLoadOut(Schema):
    """What its VMs and services have been given, those on their way there included."""

    machines: int
    cpu_count: int
    memory_bytes: int
    disk_bytes: int
    disk_guarantee_bytes_per_second: int = Field(validation_alias="disk_guarantee")
    network_guarantee_bytes_per_second: int = Field(validation_alias="network_guarantee")


class HostOut(Out):
    name: str
    state: HostState
    trouble: str | None
    draining: bool
    zone: str | None
    rack: str | None
    tags: list[str]
    seen_at: datetime | None
    address: str | None
    has_kvm: bool = Field(description="If not, its VMs are emulated.")
    cpu_count: int
    cpu_ratio: float
    memory_bytes: int
    disk_bytes: int
    free_disk_bytes: int
    disk_bytes_per_second: int | None
    network_bytes_per_second: int | None
    qos: bool
    load: HostLoadOut
    instance_id: UUID | None = Field(description="If a node was turned into it.")

    @staticmethod
    def resolve_zone(host: Host) -> str | None:
        return host.zone or None

    @staticmethod
    def resolve_rack(host: Host) -> str | None:
        return host.rack or None

    @staticmethod
    def resolve_trouble(host: Host) -> str | None:
        return host.trouble or None

    @staticmethod
    def resolve_load(host: Host, context: dict[str, Any]) -> placement.Load:
        if host.id not in vars(context["request"]).get("loads", ()):
            context["request"].loads = placement.loads()
        load: placement.Load = context["request"].loads.get(host.id, placement.Load())
        return load


class HostWithTokenOut(HostOut):
    token: str = Field(description="For FALSEWORK_HOST_TOKEN. It is shown once, and works once.")
    token_expires_at: datetime


class InterfaceChange(In):
    guarantee_bytes_per_second: int | None = Field(None, ge=0, le=1 << 40)
    limit_bytes_per_second: Rate | None = Field(None, description="Null for none.")
    weight: int | None = Field(None, ge=1, le=1000, description="Its part of what is not owed.")


class InterfaceOut(Out):
    name: str = Field(description="`disk`, or `net0` and so on.")
    kind: InterfaceKind
    instance_id: UUID = Field(validation_alias="machine_id")
    network: str | None
    mac: str | None
    guarantee_bytes_per_second: int = Field(validation_alias="guarantee")
    limit_bytes_per_second: int | None = Field(validation_alias="limit")
    weight: int

    @staticmethod
    def resolve_mac(interface: Interface) -> str | None:
        return interface.mac or None

    @staticmethod
    def resolve_network(interface: Interface) -> str | None:
        return interface.attachment.network.name if interface.attachment else None


class QosSampleOut(Schema):
    """What the host measured over about five seconds."""

    ended_at: datetime
    seconds: float
    bytes_per_second: int
    busy_share: float = Field(description="The part of that time in which it had work.")
    guarantee_bytes_per_second: int = Field(validation_alias="guarantee")
    limit_bytes_per_second: int | None = Field(validation_alias="limit")
    breached: bool = Field(description="It had work throughout, and got less than its guarantee.")
