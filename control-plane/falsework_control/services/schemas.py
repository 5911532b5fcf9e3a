from typing import Annotated, Any, Literal, Self
from uuid import UUID

from ninja import Schema
from pydantic import AfterValidator, Field, IPvAnyNetwork, StrictBool, model_validator

from falsework_control.frame.schemas import Description, In, Label, Name, Out, Reference
from falsework_control.hosts.documents import Digest
from falsework_control.services import release
from falsework_control.services.models import Link, Policy, Service, ServiceKind, ServiceState

Access = Literal["read", "write"]
Level = Annotated[int, Field(ge=0, le=9)]
Port = Annotated[int, Field(ge=0, le=65535)]


def _once(key: str) -> AfterValidator:
    def check(items: list[Any]) -> list[Any]:
        values = [getattr(item, key) for item in items]
        if twice := next((value for value in values if values.count(value) > 1), None):
            raise ValueError(f"The {key} {twice} is given twice")
        return items

    return AfterValidator(check)


class TrustedBoot(In):
    measurement: Digest = Field(description="A VM's `measurement`, once it has booted.")
    level: Level
    description: Description = ""


class LabelRule(In):
    label: Name
    read: Level | None = Field(description="The least level that may read; null for nobody.")
    write: Level | None


Boots = Annotated[list[TrustedBoot], Field(max_length=500), _once("measurement")]
LabelRules = Annotated[list[LabelRule], Field(max_length=200), _once("label")]


class PolicyIn(In):
    name: Name
    description: Description = ""
    boots: Boots = Field([], description="Any other has level 0.")
    labels: LabelRules = Field([], description="Any other is closed to all.")


class PolicyChange(In):
    name: Name | None = None
    description: Description | None = None
    boots: Boots | None = None
    labels: LabelRules | None = None


class PolicyOut(Out):
    name: str
    project: str = Field(validation_alias="project.name")
    project_id: UUID
    description: str
    boots: list[TrustedBoot]
    labels: list[LabelRule]
    services: list[str]

    @staticmethod
    def resolve_services(policy: Policy) -> list[str]:
        return sorted(service.name for service in policy.services.all())


class VerdictOut(Schema):
    allowed: bool
    reason: str
    label: str
    access: Access
    measurement: str | None
    level: int
    needed_level: int | None


class DenialOut(Out):
    project_id: UUID
    service: str
    service_id: UUID
    instance: str = Field(description="Empty if it was gone by the time of the report.")
    instance_id: UUID | None
    policy: str = Field(description="Empty if the service had none.")
    tag: str = Field(description="Of the client's view.")
    path: str
    label: str
    access: Access
    measurement: str = Field(description="Empty if the client had none.")
    level: int
    needed_level: int | None = Field(description="Null if no level would have done.")
    count: int = Field(description="How many like it were refused in that second.")
    reason: str


class FirewallRule(In):
    action: Literal["allow", "deny"]
    direction: Literal["in", "out"]
    protocol: Literal["tcp", "udp", "any"] = "any"
    peer: IPvAnyNetwork | None = Field(None, description="The other end; null for any.")
    first_port: Port = Field(0, description="Of those that are connected or sent to.")
    last_port: Port = 65535

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first_port > self.last_port:
            raise ValueError("The first port is after the last")
        return self


Firewall = Annotated[
    list[FirewallRule],
    Field(
        max_length=200,
        description="The first that matches decides. Else what goes out passes, and nothing else.",
    ),
]
AutoUpgrade = Annotated[StrictBool, Field(description="Restart it when there is a new image.")]


class ServiceIn(In):
    name: Name
    kind: ServiceKind
    cpu_count: int = Field(1, ge=1, le=64)
    memory_bytes: int = Field(512 << 20, ge=256 << 20, le=1 << 40, multiple_of=1 << 20)
    zone: Label | None = None
    beside: Reference | None = Field(None, description="A service whose clients it is to share.")
    host: Reference | None = Field(None, description="This host and no other. For operators.")
    policy: Reference | None = Field(None, description="With none, labelled files are closed.")
    firewall: Firewall = []
    auto_upgrade: AutoUpgrade = True


class ServiceChange(In):
    name: Name | None = None
    policy: Reference | None = Field(None, description="Null removes it.")
    firewall: Firewall | None = None
    auto_upgrade: AutoUpgrade | None = None


class ServiceClientOut(Schema):
    instance: str = Field(validation_alias="client_name")
    instance_id: UUID = Field(validation_alias="machine_id")
    connected: bool
    level: int = Field(description="The trust by which a file service now judges it.")
    measurement: str | None
    requests: int = Field(description="Since the service last started.")
    trouble: str | None

    @staticmethod
    def resolve_measurement(link: Link) -> str | None:
        return link.machine.measurement or None

    @staticmethod
    def resolve_trouble(link: Link) -> str | None:
        return link.trouble or None


class ServiceOut(Out):
    name: str
    project: str = Field(validation_alias="project.name")
    project_id: UUID
    kind: ServiceKind
    state: ServiceState
    trouble: str | None
    restarts: int = Field(description="For having ended or fallen silent.")
    host: str = Field(validation_alias="machine.host.name")
    cpu_count: int = Field(validation_alias="machine.cpu_count")
    memory_bytes: int = Field(validation_alias="machine.memory_bytes")
    release: str = Field(description="The digest of its image.")
    upgradable: bool
    auto_upgrade: bool
    policy: str | None
    firewall: list[FirewallRule]
    clients: list[ServiceClientOut] = Field(validation_alias="links")

    @staticmethod
    def resolve_trouble(service: Service) -> str | None:
        return service.trouble or None

    @staticmethod
    def resolve_upgradable(service: Service) -> bool:
        return release.current() not in (None, service.release)

    @staticmethod
    def resolve_policy(service: Service) -> str | None:
        return service.policy.name if service.policy else None
