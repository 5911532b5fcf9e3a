"""The steps that start, stop and delete a VM. Each gives an order, and waits for the report."""

from datetime import datetime

from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.hosts import volumes
from falsework_control.hosts.models import MachinePower, MachineState, Remnant
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance
from falsework_control.instances.power import POLL_SECONDS, SHUTDOWN_GRACE
from falsework_control.instances.states import InstanceState
from falsework_control.instances.vms import creating, equipment
from falsework_control.networks import attachments

SILENT_POLL_SECONDS = 15


def deploy(seen: Instance) -> float | None:
    with moves.unchanged(seen) as instance:
        if not _has_started(instance):
            return POLL_SECONDS
        instance.deployment.update(started_at=(now := timezone.now()))
        took = instance.deployment.milestone(now)
        moves.move(instance, "run", "The VM has been started.", took, has_run=True)
    return None


def start(seen: Instance) -> float | None:
    with moves.unchanged(seen) as instance:
        powered_on_at = instance.deployment.powered_on_at
        if powered_on_at is None or powered_on_at < instance.state_changed_at:
            instance.deployment.update(powered_on_at=timezone.now())
            instance.vm.power_on()
        if not _has_started(instance):
            return POLL_SECONDS
        moves.move(instance, "run", "Powered on.")
    return None


def _has_started(instance: Instance) -> bool:
    """Fails the instance if its host cannot start it."""
    machine = instance.vm
    if machine.state == MachineState.FAILED:
        machine.update(power=MachinePower.OFF)
        message = f"Host {machine.host} could not start the VM. An operator can see why."
        moves.fail(instance, Failure("vm-did-not-start", message, machine.trouble))
    # One that is off by now has run, and switched itself off.
    return machine.state in (MachineState.RUNNING, MachineState.OFF)


def shut_down(instance: Instance, since: datetime) -> bool:
    """Presses the button, and cuts the power once the OS has had its time. Needs the lock."""
    machine, force = instance.vm, instance.force
    is_off = machine.state == MachineState.OFF
    is_late = timezone.now() > since + SHUTDOWN_GRACE
    has_no_os = instance.deployment.fresh or machine.state == MachineState.FAILED
    is_over = is_off or is_late or force or has_no_os or machine.power == MachinePower.OFF
    if machine.power != (power := MachinePower.OFF if is_over else MachinePower.SHUTTING_DOWN):
        machine.update(power=power)
    return is_off


def stop(seen: Instance) -> float | None:
    """Also the first half of a reboot, and of a reinstall."""
    with moves.unchanged(seen) as instance:
        assert instance.work_began_at
        if not shut_down(instance, instance.work_began_at):
            return POLL_SECONDS
        if instance.state == InstanceState.REINSTALLING:
            creating.reinstall(instance)
        elif instance.state == InstanceState.REBOOTING:
            moves.move(instance, "restart", "Powered off, and powering on again.")
        else:
            moves.move(instance, "halt", "Powered off.")
    return None


def notice_halt(seen: Instance) -> None:
    with moves.unchanged(seen) as instance:
        if instance.vm.state == MachineState.OFF:
            instance.vm.update(power=MachinePower.OFF)
            moves.move(instance, "halt", "Its OS switched it off.")


def delete(seen: Instance) -> float | None:
    """Waits for its host, so that the OS is gone before its addresses are another's."""
    with moves.unchanged(seen) as instance:
        if machine := instance.machine:
            volume = machine.disk
            equipment.remove(machine)
            instance.update(machine=None)
            volumes.leave(machine.host_id, machine.id)
            machine.delete()
            volumes.discard(volume)
        if remnant := Remnant.objects.filter(former_id=instance.id).first():
            return POLL_SECONDS if remnant.host.reachable else SILENT_POLL_SECONDS
        attachments.detach(instance.id)
        timeline.record(instance, "deleted", "Deleted.")
        instance.delete()
    return None
