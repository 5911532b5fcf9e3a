"""What a snapshot, a roll-back and a move share: each leaves the VM in the state that it found."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from falsework_control.hosts.models import MachinePower
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance, Snapshot, SnapshotState
from falsework_control.instances.states import InstanceState


def begin(instance: Instance, action: str, message: str, **facts: Any) -> None:
    errand = {"was_running": instance.state == InstanceState.RUNNING, **facts}
    moves.move(instance, action, message, errand=errand, error=None)


def note(instance: Instance, **facts: Any) -> None:
    instance.update(errand=instance.errand | facts)


def moment(instance: Instance, name: str) -> datetime:
    """When this was first asked for under that name."""
    if name not in instance.errand:
        note(instance, **{name: timezone.now().isoformat()})
    return datetime.fromisoformat(instance.errand[name])


def end(instance: Instance, message: str, failure: Failure | None = None) -> None:
    machine = instance.vm
    if machine.power == MachinePower.PAUSED:
        machine.update(power=MachinePower.ON)
    way_back = "run" if machine.power == MachinePower.ON else "restart"
    name = way_back if instance.errand["was_running"] else "halt"
    moves.move(instance, name, message, errand={}, error=failure and failure.to_json())


def give_up(instance: Instance, failure: Failure) -> None:
    """Undoes whatever any errand has begun. None changes the disk before its last step."""
    instance.vm.update(next_host=None, next_disk_host=None)
    instance.vm.disk.update(closed=False)
    abandon_snapshot(instance, failure.message)
    end(instance, failure.message, failure)


def abandon_snapshot(instance: Instance, cause: str) -> None:
    unfinished = Snapshot.objects.filter(instance_id=instance.id, state=SnapshotState.TAKING)
    for snapshot in unfinished:
        snapshot.update(state=SnapshotState.FAILED, error=cause)
