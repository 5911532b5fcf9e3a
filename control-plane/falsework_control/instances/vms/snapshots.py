"""Snapshots of a VM's disk and views, taken at one instant, and what is made from them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import ProtectedError
from django.utils import timezone

from falsework_control.accounts import usage
from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project, Session
from falsework_control.accounts.quotas import Quota
from falsework_control.accounts.roles import Role
from falsework_control.branches import changes, trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch, BranchKind, BranchOperation
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Forbidden, Problem
from falsework_control.hosts import volumes
from falsework_control.hosts.models import Machine, MachinePower, MachineState
from falsework_control.images import collection
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance, Snapshot, SnapshotState, SnapshotView
from falsework_control.instances.states import ERRANDS
from falsework_control.instances.vms import errands
from falsework_control.instances.vms.equipment import Wanted
from falsework_control.services.models import Service
from falsework_control.views import access, copies, flushing
from falsework_control.views import catalog as views
from falsework_control.views.models import AttachmentMode, Mandate, View
from falsework_control.views.schemas import ViewForkIn, ViewSnapshotIn

POLL_SECONDS = 0.3
"""A guest may be standing still meanwhile."""

LONGEST_PAUSE = timedelta(seconds=60)

QUOTA = Quota(
    "snapshots", used=lambda project: Snapshot.objects.filter(project=project).count(), default=100
)


def roots() -> Iterator[str]:
    yield from Snapshot.objects.exclude(root="").values_list("root", flat=True)


def find(caller: Caller, project: Project, reference: str) -> Snapshot:
    """One to build on. Its disk stays in the store until the commit."""
    collection.hold_off()
    snapshot = caller.refer(Snapshot.objects.filter(project=project), reference, "snapshot")
    if snapshot.state != SnapshotState.READY:
        raise Conflict(f"{snapshot} is {snapshot.state}.", code="wrong-state", field="snapshot")
    return snapshot


def request(caller: Caller, instance: Instance, name: str, description: str) -> Snapshot:
    moves.require(instance, "snapshot")
    for host in {instance.vm.host, instance.vm.disk.host}:
        if not host.reachable:
            raise Conflict(f"Host {host} is silent.", code="host-silent")
    QUOTA.claim(instance.project)
    assert instance.deployment.image_version
    snapshot = Snapshot.objects.create(
        project=instance.project,
        name=name,
        description=description,
        instance_id=instance.id,
        instance=instance.name,
        image_version=instance.deployment.image_version,
        size_bytes=instance.vm.disk.size_bytes,
    )
    record(snapshot, "created", f"It is being taken of {instance}.")
    errands.begin(instance, "snapshot", f"Taking snapshot {name}.", **_for(caller, snapshot))
    return snapshot


def take(seen: Instance) -> float | None:
    """With views, the guest stands still until they are copied and its disk is sealed."""
    snapshot, machine = Snapshot.objects.get(id=seen.errand["snapshot"]), seen.vm
    has_views = machine.views.exists()
    if "seal" not in seen.errand:
        with moves.unchanged(seen) as instance:
            if _has_stood_too_long(instance):
                return None
            if machine.disk.landed < machine.disk.seal:
                pass  # Its host makes no seal while that of an abandoned errand is on its way.
            elif has_views and machine.power == MachinePower.ON:
                errands.moment(instance, "paused_at")
                instance.vm.update(power=MachinePower.PAUSED)
            elif not has_views or machine.state in (MachineState.PAUSED, MachineState.OFF):
                errands.note(instance, seal=volumes.seal(instance.vm.disk))
        return POLL_SECONDS
    try:
        _copy_views(seen, snapshot)
    except Problem as problem:
        _give_up(seen, "A view could not be copied.", problem)
        return None
    with moves.unchanged(seen) as instance:
        if _has_stood_too_long(instance):
            return None
        collection.hold_off()
        machine, seal = instance.vm, instance.errand["seal"]
        if machine.power == MachinePower.PAUSED and machine.disk.sealed >= seal:
            machine.update(power=MachinePower.ON)
        if machine.disk.landed < seal:
            return POLL_SECONDS
        snapshot.update(state=SnapshotState.READY, root=machine.disk.root)
        usage.start(snapshot, item="snapshot")
        record(snapshot, "ready", "It is in the store.")
        errands.end(instance, f"Snapshot {snapshot} is taken.")
    return None


def _has_stood_too_long(instance: Instance) -> bool:
    """If so it gives up, well before the host would let the guest go on by itself."""
    is_paused = instance.vm.power == MachinePower.PAUSED
    if is_paused and timezone.now() > errands.moment(instance, "paused_at") + LONGEST_PAUSE:
        errands.give_up(instance, Failure("timed-out", "The guest stood still for too long."))
    return instance.state not in ERRANDS


def _copy_views(instance: Instance, snapshot: Snapshot) -> None:
    rest = instance.vm.views.exclude(tag__in=snapshot.views.values("tag"))
    for each in rest.select_related("mount"):
        name = _name(snapshot.name, each.tag, snapshot.id)
        copy = View.objects.filter(project=instance.project, name=name).first()
        if copy is None:
            view = access.views().get(id=each.mount.view_id)
            copy = copies.snapshot(_caller(instance), view, ViewSnapshotIn(name=name, force=False))
        service = Service.objects.filter(file_host=each.mount.host_id).first()
        SnapshotView.objects.create(snapshot=snapshot, tag=each.tag, view=copy, service=service)


def views_of(snapshot: Snapshot) -> list[Wanted]:
    return [Wanted(each.tag, each.view, each.service) for each in snapshot.views.all()]


def fork(caller: Caller, clone: Instance, wanted: Wanted) -> View:
    """A snapshot's view, as a clone can write to it."""
    if not SnapshotView.objects.filter(view=wanted.view).exists():
        return wanted.view
    wish = ViewForkIn(name=_name(clone.name, wanted.tag, clone.id), force=False, frozen=False)
    return copies.fork(caller, access.views().get(id=wanted.view.id), wish)


def request_roll_back(caller: Caller, instance: Instance, snapshot: Snapshot) -> None:
    moves.require(instance, "roll-back")
    if snapshot.instance_id != instance.id:
        raise Conflict(f"{snapshot} is of another instance. Clone it instead.", field="snapshot")
    for branch, *_ in _pairs(instance.vm, snapshot):
        Person.of(caller).require(branch, "w")
    errands.begin(instance, "roll-back", f"Going back to {snapshot}.", **_for(caller, snapshot))


def roll_back(seen: Instance) -> None:
    """The disk and all the branches go back in one transaction."""
    snapshot = Snapshot.objects.get(id=seen.errand["snapshot"])
    try:
        flushing.flush([branch.id for branch, *_ in _pairs(seen.vm, snapshot)])
        with moves.unchanged(seen) as instance:
            collection.hold_off()
            _restore_branches(instance, snapshot)
            machine, version = instance.vm, snapshot.image_version
            volumes.replace(machine, machine.disk.host, snapshot.root, machine.disk.size_bytes)
            machine.update(is_uefi=version.streamable, sector_size=version.sector_size)
            instance.update(image_version=version)
            instance.deployment.update(image_version=version)
            errands.end(instance, f"It is as it was at {snapshot}.")
    except Problem as problem:
        _give_up(seen, "Nothing was rolled back.", problem)


def _restore_branches(instance: Instance, snapshot: Snapshot) -> None:
    for seen, path, older in sorted(_pairs(instance.vm, snapshot), key=lambda pair: pair[0].id):
        branch = Branch.objects.select_for_update(no_key=True).get(id=seen.id)
        person = Person.of(_caller(instance))
        person.require(branch, "w")
        outcome = trees.restore(person.actor(branch), branch.head.root, older, path)
        message = f"Rolled back with {instance}, to {snapshot}."
        changes.commit(person, branch, outcome, BranchOperation.ROLL_BACK, message)


def _pairs(machine: Machine, snapshot: Snapshot) -> Iterator[tuple[Branch, str, str]]:
    """Each private branch that the machine writes to, the path there, and its root back then."""
    writable = access.attachments().filter(mode=AttachmentMode.READ_WRITE)
    own = writable.filter(
        view__in=machine.views.values("mount__view"), branch__kind=BranchKind.PRIVATE
    )
    branches = {each.branch_id: each.branch for each in own}
    for each in writable.filter(view__in=snapshot.views.values("view")):
        if each.branch and (branch := branches.get(each.branch.source_id)):
            yield branch, each.path, each.branch.head.root


def delete(caller: Caller, snapshot: Snapshot) -> None:
    if Instance.objects.filter(errand__snapshot=str(snapshot.id), state__in=ERRANDS).exists():
        raise Conflict(f"{snapshot} is being taken, or gone back to.", code="in-use")
    copied = [each.view for each in snapshot.views.all()]
    record(snapshot, "deleted", "It was deleted.")
    usage.stop(snapshot)
    snapshot.delete()
    for view in copied:
        # One that is mounted, or whose branches are another's to delete, stays as an ordinary view.
        with suppress(Forbidden, ProtectedError), transaction.atomic():
            views.delete(caller, view, with_branches=True)


def _for(caller: Caller, snapshot: Snapshot) -> dict[str, str]:
    return {"snapshot": str(snapshot.id), "mandate": str(Mandate.of(Person.of(caller)).id)}


def _caller(instance: Instance) -> Caller:
    """Whoever asked for the errand, with the rights that they still have."""
    mandate = Mandate.objects.filter(id=instance.errand["mandate"]).first()
    if (person := mandate.person if mandate else None) is None:
        raise Forbidden("Whoever asked for it is no longer a user.")
    session = Session(user=person.user)
    return Caller(
        person.user, session, person.is_operator, person.roles, instance.project, Role.MEMBER
    )


def _name(stem: str, tag: str, owner: UUID) -> str:
    return f"{stem[:17]}-{tag}-{owner.hex[:8]}"


def _give_up(seen: Instance, undone: str, problem: Problem) -> None:
    with moves.unchanged(seen) as instance:
        errands.give_up(instance, Failure(problem.code, f"{undone} {problem.detail}"))
