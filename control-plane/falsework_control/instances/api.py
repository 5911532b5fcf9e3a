from typing import Annotated, Any, Literal

from django.db.models import Q, QuerySet
from ninja import Query

from falsework_control.accounts.callers import Request
from falsework_control.accounts.routing import Router, policy
from falsework_control.events import timeline
from falsework_control.events.models import Event
from falsework_control.events.schemas import EventOut
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.frame.records import parse_id
from falsework_control.frame.schemas import NAME_LENGTH, Moment
from falsework_control.hosts import placement
from falsework_control.images import catalog
from falsework_control.instances import (
    capturing,
    inputs,
    intents,
    moves,
    requests,
    scheduler,
    statistics,
)
from falsework_control.instances.listing import shown
from falsework_control.instances.models import (
    IN_PHASE,
    NEEDS_ATTENTION,
    Instance,
    InstanceKind,
    Sample,
)
from falsework_control.instances.schemas import (
    CapacityOut,
    FillSampleOut,
    InstanceBatchOut,
    InstanceOut,
)
from falsework_control.instances.states import InstancePhase, InstanceState
from falsework_control.instances.vms import placing
from falsework_control.services.models import Link

router = Router(tags=["instances"])


@router.get("/instances", response=list[InstanceOut])
def list_instances(
    request: Request,
    kind: InstanceKind | None = None,
    host: str | None = None,
    state: InstanceState | None = None,
    phase: InstancePhase | None = None,
    image: str | None = None,
    flavor: str | None = None,
    node: str | None = None,
    zone: str | None = None,
    tag: str | None = None,
    spread_group: str | None = None,
    attention: bool = False,
    sort: Literal["name", "-name", "state", "-state", "created_at", "-created_at"] = "name",
) -> QuerySet[Instance]:
    """`image`, `flavor`, `node` and `host` each take a name or an id.

    `attention` keeps those that have failed or carry a warning.
    """
    lookups = {
        "state": state,
        "kind": kind,
        "tags__contains": tag and [tag],
        "spread_group": spread_group,
    }
    named = {"image_version__image": image, "flavor": flavor, "node": node, "machine__host": host}
    for path, reference in named.items():
        lookups[path + ("" if parse_id(reference or "") else "__name")] = reference
    rows = shown().filter(**{lookup: value for lookup, value in lookups.items() if value})
    rows = rows.filter(Q(node__zone=zone) | Q(machine__host__zone=zone) if zone else Q())
    rows = rows.filter(IN_PHASE[phase] if phase else Q(), NEEDS_ATTENTION if attention else Q())
    return request.caller.visible(rows).order_by(sort)


@router.post("/instances", response={201: InstanceOut})
@policy(max_body_bytes=inputs.MAX_BODY_BYTES)
def create_instance(request: Request, body: inputs.InstanceIn) -> Instance:
    """Chooses a node or a host, and returns. With none to be had, a 409 `no-capacity` says why."""
    return requests.create(request.caller, body, [body.name])[0]


@router.post("/instance-batches", response={201: InstanceBatchOut})
@policy(max_body_bytes=inputs.MAX_BODY_BYTES)
def create_instance_batch(request: Request, body: inputs.InstanceBatchIn) -> dict[str, Any]:
    """Creates all of the instances, or none."""
    names = [f"{body.name}-{number}" for number in range(1, body.count + 1)]
    if len(names[-1]) > NAME_LENGTH:
        raise Invalid(f"{names[-1]} has more than {NAME_LENGTH} characters.", field="name")
    if body.count > 1 and body.addresses:
        raise Invalid("A reserved address can go to only one instance.", field="addresses")
    ids = [instance.id for instance in requests.create(request.caller, body, names)]
    return {"instances": sorted(shown().filter(id__in=ids), key=lambda each: ids.index(each.id))}


@router.get("/instances/{instance}", response=InstanceOut)
def show_instance(request: Request, instance: str) -> Instance:
    return request.caller.find(shown(), instance)


@router.patch("/instances/{instance}", response=InstanceOut)
def update_instance(request: Request, instance: str, body: inputs.InstanceChange) -> Instance:
    found = request.caller.find(Instance, instance)
    if changes := {key: new for key, new in body.changes().items() if getattr(found, key) != new}:
        found.update(**changes)
        Link.objects.filter(machine=found.id).update(client_name=found.name)
        timeline.record(found, "updated", f"Changed: {', '.join(sorted(changes))}.", **changes)
    return found


@router.delete("/instances/{instance}", response={202: InstanceOut})
def delete_instance(request: Request, instance: str) -> Instance:
    """Works in every state, and frees the quota at once. The node's disks are then erased."""
    found = request.caller.find(Instance, instance)
    intents.delete(found)
    return found


@router.post("/instances/{instance}/stop", response={202: InstanceOut})
def stop_instance(
    request: Request, instance: str, body: inputs.PowerOffIn | None = None
) -> Instance:
    return _act(request, instance, "stop", force=bool(body and body.force))


@router.post("/instances/{instance}/start", response={202: InstanceOut})
def start_instance(request: Request, instance: str) -> Instance:
    return _act(request, instance, "start")


@router.post("/instances/{instance}/reboot", response={202: InstanceOut})
def reboot_instance(
    request: Request, instance: str, body: inputs.PowerOffIn | None = None
) -> Instance:
    return _act(request, instance, "reboot", force=bool(body and body.force))


@router.post("/instances/{instance}/reinstall", response={202: InstanceOut})
@policy(max_body_bytes=inputs.MAX_BODY_BYTES)
def reinstall_instance(
    request: Request, instance: str, body: inputs.ReinstallIn | None = None
) -> Instance:
    """Replaces the OS disk's content. The node, the addresses and every other disk are kept."""
    found = request.caller.find(Instance, instance)
    body = body or inputs.ReinstallIn.model_validate({})
    columns: dict[str, Any] = {"force": body.force}
    if body.method and not (found.is_vm and body.method == "auto"):
        columns["requested_method"] = requests.requested_method(body.method)
    if body.ssh_keys is not None or body.public_keys is not None:
        columns["ssh_keys"] = requests.ssh_keys(request.caller, found.project, body)
    if (user_data := body.user_data_bytes()) is not None:
        columns["user_data"] = user_data or None
    version = catalog.pin(found.project, body.image) if body.image else found.image_version
    if version is None:
        moves.require(found, "reinstall")
        raise Conflict("The instance was adopted, so name an image.", field="image")
    intents.reinstall(found, version, **columns)
    return found


@router.post("/instances/{instance}/rescue", response={202: InstanceOut})
def rescue_instance(request: Request, instance: str, body: inputs.RescueIn) -> Instance:
    """Restarts the node into a system that runs from memory, and leaves the disks alone."""
    return _act(request, instance, "rescue", rescue_password=body.password)


@router.post("/instances/{instance}/unrescue", response={202: InstanceOut})
def unrescue_instance(request: Request, instance: str) -> Instance:
    return _act(request, instance, "unrescue")


@router.post("/instances/{instance}/capture", response={202: InstanceOut})
def capture_instance(request: Request, instance: str, body: inputs.CaptureIn) -> Instance:
    """Makes a stopped or rescued instance's OS disk an image's next version. See `capture`."""
    found = request.caller.find(Instance, instance)
    capturing.request(found, body.image)
    return found


@router.get("/instances/{instance}/timeline", response=list[EventOut])
def list_instance_events(request: Request, instance: str) -> QuerySet[Event]:
    return timeline.timeline(request.caller.find(Instance, instance))


@router.get("/instances/{instance}/samples", response=list[FillSampleOut])
def list_instance_samples(
    request: Request, instance: str, since: Moment | None = None
) -> QuerySet[Sample]:
    """The VMM's reports after `since`, oldest first: each second's at first, and fewer later."""
    deployment = request.caller.find(Instance, instance).current
    rows = deployment.samples.all() if deployment else Sample.objects.none()
    return matching(rows, reported_at__gt=since).order_by("reported_at")


@router.get("/instance-statistics", response=statistics.InstanceStatisticsOut)
def show_instance_statistics(
    request: Request, days: Annotated[int, Query(ge=1, le=90)] = 14
) -> statistics.InstanceStatisticsOut:
    """What the caller's instances are doing, and how long they took to start on each day."""
    return statistics.gather(request.caller, days)


@router.get("/capacity", response=CapacityOut)
def show_capacity(
    request: Request,
    flavor: str | None = None,
    image: str | None = None,
    kind: InstanceKind = InstanceKind.METAL,
    zone: str = "",
    node_tag: Query[list[str]] = (),  # type: ignore[assignment]
) -> dict[str, Any]:
    """How many more instances of this sort there are nodes for, or hosts that could take one."""
    sample = Instance(
        flavor=requests.flavor(request.caller, flavor), zone=zone, node_tags=list(node_tag)
    )
    if image:
        sample.image_version = catalog.pin(request.caller.project(), image)
    if kind == InstanceKind.VM:
        size = placing.size(
            sample.flavor, sample.image_version.size_bytes if sample.image_version else 0
        )
        steps = placement.explain(placing.wish(sample, size))
    else:
        steps = scheduler.explain(sample)
    return {"free_nodes": steps[-1].nodes, "filters": [vars(step) for step in steps]}


def _act(request: Request, reference: str, action: str, **columns: Any) -> Instance:
    found = request.caller.find(Instance, reference)
    intents.act(found, action, **columns)
    return found
