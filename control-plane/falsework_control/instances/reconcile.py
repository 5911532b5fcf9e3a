"""One step of an instance: the work of its state, and whatever its deployment has left to do."""

from collections.abc import Callable

from django.db.models import Q, QuerySet
from django.utils import timezone

from falsework_control.frame.reconcilers import periodic, reconciler
from falsework_control.hosts.models import MachineState
from falsework_control.instances import (
    capturing,
    deploying,
    finishing,
    moves,
    pools,
    power,
    stranding,
    vacating,
)
from falsework_control.instances.encryption import conversions
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance
from falsework_control.instances.states import ERRANDS, TIME_ALLOWED, InstanceState
from falsework_control.instances.streams import NO_KEY
from falsework_control.instances.vms import draining, errands
from falsework_control.instances.vms import power as vm_power
from falsework_control.instances.vms.work import WORK as _VM_WORK
from falsework_control.keys.master import MasterKeyError
from falsework_control.networks.switch import SwitchHookError
from falsework_control.nodes.steps import NodeFault

MASTER_KEY_SECONDS = 10

S = InstanceState

# Each state's step, and what has not happened if it fails.
_WORK: dict[str, tuple[Callable[[Instance], float | None], str]] = {
    S.SCHEDULING: (deploying.schedule, "No node became free"),
    S.DEPLOYING: (deploying.deploy, "The OS was not started"),
    S.REINSTALLING: (deploying.reinstall, "The node did not power off"),
    S.STOPPING: (power.stop, "The node did not power off"),
    S.REBOOTING: (power.stop, "The node did not power off"),
    S.STARTING: (power.start, "The node did not start"),
    S.RESCUING: (power.rescue, "The rescue system did not start"),
    S.UNRESCUING: (power.unrescue, "The node did not leave rescue"),
    S.CAPTURING: (capturing.capture, "The node did not leave rescue after the capture"),
    S.DELETING: (vacating.delete, "The node was not released"),
}


def _pending() -> QuerySet[Instance]:
    return Instance.objects.filter(Q(state__in=TIME_ALLOWED) | finishing.unfinished())


@reconciler(Instance, pending=_pending)
def step(instance: Instance) -> float | None:
    try:
        delays = [_finish(instance), _work(instance) if instance.state in TIME_ALLOWED else None]
    except moves.OvertakenError:
        return 0
    return min((delay for delay in delays if delay is not None), default=None)


periodic(seconds=30)(finishing.notice_silence)
periodic(seconds=60)(finishing.notice_lapsed_boots)
periodic(seconds=5)(draining.drain)
periodic(seconds=5)(pools.refill)
periodic(seconds=15)(stranding.restart_stranded)


def _finish(instance: Instance) -> float | None:
    if instance.is_vm:
        if instance.state == S.RUNNING and instance.vm.state == MachineState.OFF:
            vm_power.notice_halt(instance)
        return None
    deployment = instance.current
    if deployment is None or deployment.fresh or instance.state == S.DELETING:
        return None
    finishing.end_export(instance, deployment)
    if instance.rescue_password is not None:
        return None
    return finishing.finish(instance, deployment)


def _work(instance: Instance) -> float | None:
    work, undone = (_VM_WORK if instance.is_vm else _WORK)[instance.state]
    if instance.work_began_at is None:
        instance.work_began_at = timezone.now()
        same = Instance.objects.filter(id=instance.id, state_changed_at=instance.state_changed_at)
        same.update(work_began_at=instance.work_began_at)
    try:
        delay = work(instance)
    except NodeFault as fault:
        failure = Failure("node-fault", f"{undone}. An operator can see why.", str(fault))
    except SwitchHookError as error:
        failure = Failure("switch-ports", "The node's switch ports could not be set.", str(error))
    except MasterKeyError as error:
        failure = Failure(NO_KEY, "No key could be made for the disk.", error.detail)
        assert instance.deadline
        if timezone.now() < instance.deadline:
            with moves.unchanged(instance) as current:
                if hasattr(current, "deployment"):
                    finishing.warn(current, failure)
            return MASTER_KEY_SECONDS
    else:
        # The work comes before its deadline, so what has succeeded unseen is never failed.
        assert instance.deadline
        if instance.state == S.DELETING or timezone.now() < instance.deadline:
            return delay
        failure = _lateness(instance, undone)
    if instance.state in ERRANDS:
        with moves.unchanged(instance) as current:
            errands.give_up(current, failure)
    elif instance.state == S.DEPLOYING and not instance.is_vm:
        deploying.recover(instance, failure)
    else:
        with moves.unchanged(instance) as current:
            if conversions.can_give_up(current.current):
                conversions.give_up(current, failure)
            if current.state == instance.state:
                moves.fail(current, failure)
    return None


def _lateness(instance: Instance, undone: str) -> Failure:
    """Each try for a reinstall's key asks the BMC first, so time may run out at either."""
    warning = instance.deployment.warning if hasattr(instance, "deployment") else None
    if instance.state == S.REINSTALLING and warning and warning["code"] == NO_KEY:
        return Failure(**warning)
    minutes = TIME_ALLOWED[instance.state].total_seconds() / 60
    return Failure("timed-out", f"{undone} within {minutes:.0f} minutes.")
