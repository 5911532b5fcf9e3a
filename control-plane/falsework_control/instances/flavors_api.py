from typing import Annotated

from django.db.models import QuerySet
from pydantic import Field, StrictBool

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.events import timeline
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.schemas import Description, In, Labels, Name, Out
from falsework_control.instances import pools
from falsework_control.instances.models import Flavor

router = Router(tags=["flavors"], write=Role.OPERATOR)

CpuCount = Annotated[int, Field(ge=0, le=1 << 16, description="The least hardware threads.")]
MemoryBytes = Annotated[int, Field(ge=0, le=1 << 52, description="The least memory, within 5%.")]
DiskBytes = Annotated[int, Field(ge=0, le=1 << 52, description="The least size of the root disk.")]
StandbyNodes = Annotated[
    int,
    Field(ge=0, le=10_000, description="How many free nodes are kept powered on, past firmware."),
]


class FlavorIn(In):
    name: Name
    description: Description = ""
    cpu_count: CpuCount = 0
    memory_bytes: MemoryBytes = 0
    disk_bytes: DiskBytes = 0
    node_tags: Labels = Field([], description="A node must have them all.")
    default: StrictBool = Field(False, description="For instances that name no flavor.")
    standby_nodes: StandbyNodes = 0


class FlavorChange(In):
    name: Name | None = None
    description: Description | None = None
    cpu_count: CpuCount | None = None
    memory_bytes: MemoryBytes | None = None
    disk_bytes: DiskBytes | None = None
    node_tags: Labels | None = None
    default: StrictBool | None = None
    standby_nodes: StandbyNodes | None = None


class FlavorOut(Out):
    name: str
    description: str
    cpu_count: int
    memory_bytes: int
    disk_bytes: int
    node_tags: list[str]
    default: bool
    standby_nodes: int
    standby_ready: int = Field(description="How many of them are waiting for an instance now.")

    @staticmethod
    def resolve_standby_ready(flavor: Flavor) -> int:
        return pools.ready_count(flavor)


@router.get("/flavors", response=list[FlavorOut])
def list_flavors(request: Request) -> QuerySet[Flavor]:
    return request.caller.visible(Flavor).order_by("name")


@router.post("/flavors", response={201: FlavorOut})
def create_flavor(request: Request, body: FlavorIn) -> Flavor:
    if body.default:
        _clear_default()
    flavor = Flavor.objects.create(**body.model_dump())
    timeline.record(flavor, "created", "Created.")
    return flavor


@router.get("/flavors/{flavor}", response=FlavorOut)
def show_flavor(request: Request, flavor: str) -> Flavor:
    return request.caller.find(Flavor, flavor)


@router.patch("/flavors/{flavor}", response=FlavorOut)
def update_flavor(request: Request, flavor: str, body: FlavorChange) -> Flavor:
    """Instances stay on the nodes that they have."""
    if body.default:
        _clear_default()
    found = request.caller.find(Flavor, flavor)
    found.update(**body.changes())
    timeline.record(found, "updated", "Changed.", **body.changes())
    return found


@router.delete("/flavors/{flavor}", response={204: None})
def delete_flavor(request: Request, flavor: str) -> None:
    """Refused while an instance has the flavor."""
    found = request.caller.find(Flavor, flavor)
    timeline.record(found, "deleted", "Deleted.")
    found.delete()


def _clear_default() -> None:
    lock_until_commit("default flavor")
    Flavor.objects.filter(default=True).update(default=False)
