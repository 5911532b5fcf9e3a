"""The routes that only VMs have."""

from dataclasses import replace
from typing import Any

from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.events import timeline
from falsework_control.frame.capacity import take_turn
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import NotFound
from falsework_control.frame.records import parse_id
from falsework_control.frame.schemas import Moment
from falsework_control.hosts import placement, qos
from falsework_control.hosts.models import Host, Interface, QosSample
from falsework_control.hosts.schemas import InterfaceChange, InterfaceOut, QosSampleOut
from falsework_control.instances import moves
from falsework_control.instances.models import Flavor, Instance, Snapshot
from falsework_control.instances.schemas import InstanceOut
from falsework_control.instances.vms import creating, equipment, moving, placing, schemas, snapshots
from falsework_control.services.models import ServiceKind

router = Router(tags=["instances"])


@router.post("/instances/{instance}/resize", response=InstanceOut)
def resize_instance(request: Request, instance: str, body: schemas.ResizeIn) -> Instance:
    """For a stopped VM, whose hosts must have the room."""
    found = request.caller.find(Instance, instance)
    moves.require(found, "resize")
    found.update(flavor=request.caller.refer(Flavor, body.flavor, "flavor"))
    machine, volume = found.vm, found.vm.disk
    size = placing.size(found.flavor, volume.size_bytes)
    take_turn()
    own = placing.wish(found, replace(size, disk_bytes=0), [_own(machine.host)])
    placement.choose(replace(own, needs_ready=False))
    if size.disk_bytes > volume.size_bytes:
        load, rules = placement.Load(disk_bytes=size.disk_bytes), [_own(volume.host)]
        placement.choose(placement.Wish(load, rules, without=machine.id, needs_ready=False))
    machine.update(cpu_count=size.cpu_count, memory_bytes=size.memory_bytes)
    volume.update(size_bytes=size.disk_bytes)
    creating.meter(found)
    timeline.record(found, "resized", f"It now has the flavor {found.flavor}.")
    return found


def _own(host: Host) -> placement.Rule:
    return placement.only(host, description="that it is on")


@router.post("/instances/{instance}/equip", response=InstanceOut)
def equip_instance(request: Request, instance: str, body: schemas.EquipIn) -> Instance:
    """Sets a stopped VM's views and its network service."""
    caller = request.caller
    found = caller.find(Instance, instance)
    moves.require(found, "equip")
    caller.chosen_project = project = found.project
    take_turn()
    if body.views is not None:
        equipment.set_views(caller, found, equipment.find_views(caller, project, body.views))
    if "network_service" in body.model_fields_set:
        kind, field = ServiceKind.NETWORK, "network_service"
        service = equipment.find_service(caller, project, body.network_service, kind, field)
        equipment.set_network_service(found, service)
    timeline.record(found, "equipped", "Its views or its services were changed.")
    return found


@router.post("/instances/{instance}/move", response={202: InstanceOut})
@policy(role=Role.OPERATOR)
def move_instance(request: Request, instance: str, body: schemas.MoveIn | None = None) -> Instance:
    """It ends running or stopped, as it was. If nothing could be moved, `error` says why."""
    found, wish = request.caller.find(Instance, instance), body or schemas.MoveIn.model_validate({})
    host, disk_host = (
        request.caller.refer(Host, reference, field) if reference else None
        for field, reference in (("host", wish.host), ("disk_host", wish.disk_host))
    )
    moving.request(found, host, disk_host, force=wish.force)
    return found


@router.post("/instances/{instance}/roll-back", response={202: InstanceOut})
def roll_back_instance(request: Request, instance: str, body: schemas.RollBackIn) -> Instance:
    """Puts a stopped VM's disk and private branches back. What its disk got since is lost."""
    found = request.caller.find(Instance, instance)
    moves.require(found, "roll-back")
    snapshot = snapshots.find(request.caller, found.project, body.snapshot)
    snapshots.request_roll_back(request.caller, found, snapshot)
    return found


@router.get("/instances/{instance}/interfaces", response=list[InterfaceOut])
def list_interfaces(request: Request, instance: str) -> QuerySet[Interface]:
    """A VM's disk and network cards. A server has none."""
    return _interfaces(request.caller.find(Instance, instance)).order_by("name")


@router.get("/instances/{instance}/interfaces/{interface}", response=InterfaceOut)
def show_interface(request: Request, instance: str, interface: str) -> Interface:
    return _interface(request.caller.find(Instance, instance), interface)


@router.patch("/instances/{instance}/interfaces/{interface}", response=InterfaceOut)
@policy(role=Role.ADMIN)
def update_interface(
    request: Request, instance: str, interface: str, body: InterfaceChange
) -> Interface:
    """Sets its QoS, under the running guest. A guarantee that its host cannot keep is refused."""
    owner = request.caller.find(Instance, instance)
    found, guarantee = _interface(owner, interface), body.guarantee_bytes_per_second
    has_limit = "limit_bytes_per_second" in body.model_fields_set
    terms: dict[str, Any] = {
        "guarantee": found.guarantee if guarantee is None else guarantee,
        "limit": body.limit_bytes_per_second if has_limit else found.limit,
        "weight": body.weight or found.weight,
    }
    qos.change(found, **terms)
    timeline.record(owner, "qos-changed", f"The QoS of {found} was changed.", **terms)
    return found


@router.get("/instances/{instance}/interfaces/{interface}/samples", response=list[QosSampleOut])
def list_interface_samples(
    request: Request, instance: str, interface: str, since: Moment | None = None
) -> QuerySet[QosSample]:
    """What it was promised and what it got, after `since` and for a day, oldest first."""
    found = _interface(request.caller.find(Instance, instance), interface)
    return matching(found.samples.all(), ended_at__gt=since).order_by("ended_at")


def _interfaces(instance: Instance) -> QuerySet[Interface]:
    return Interface.objects.filter(machine=instance.id).select_related("attachment__network")


def _interface(instance: Instance, reference: str) -> Interface:
    lookup = {"id" if parse_id(reference) else "name": reference}
    if found := _interfaces(instance).filter(**lookup).first():
        return found
    raise NotFound(f"{instance} has no interface {reference!r}.")


@router.get("/snapshots", response=list[schemas.SnapshotOut])
def list_snapshots(request: Request, instance: str | None = None) -> QuerySet[Snapshot]:
    rows = Snapshot.objects.select_related("project", "image_version__image")
    if instance:
        rows = rows.filter(instance_id=request.caller.refer(Instance, instance, "instance").id)
    return request.caller.visible(rows.prefetch_related("views__view")).order_by("created_at")


@router.post("/snapshots", response={202: schemas.SnapshotOut})
def create_snapshot(request: Request, body: schemas.SnapshotIn) -> Snapshot:
    """Of a VM's disk and views, as a power cut would leave them. Its memory is not in it."""
    instance = request.caller.find(Instance, body.instance)
    return snapshots.request(request.caller, instance, body.name, body.description)


@router.get("/snapshots/{snapshot}", response=schemas.SnapshotOut)
def show_snapshot(request: Request, snapshot: str) -> Snapshot:
    return request.caller.find(Snapshot, snapshot)


@router.delete("/snapshots/{snapshot}", response={204: None})
def delete_snapshot(request: Request, snapshot: str) -> None:
    """With its copies of views, as far as you may delete those. Its clones are not affected."""
    snapshots.delete(request.caller, request.caller.find(Snapshot, snapshot))
