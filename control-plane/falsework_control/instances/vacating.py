"""Gives a node back. A broken BMC or switch delays this, but never prevents it."""

from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from falsework_control.accounts import usage
from falsework_control.events import timeline
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Conversion, Instance
from falsework_control.instances.power import POLL_SECONDS
from falsework_control.keys import volumes
from falsework_control.networks import attachments, switch
from falsework_control.nodes import allocation, steps
from falsework_control.views import mounts

POWER_OFF_TIME = timedelta(minutes=2)


def delete(seen: Instance) -> float | None:
    if seen.node and not vacate(seen):
        return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        attachments.detach(instance.id)
        timeline.record(instance, "deleted", "Deleted.")
        mount = instance.mount
        instance.delete()
        if mount:
            mounts.delete(mount)
    return None


def vacate(seen: Instance) -> bool:
    """Powers off first, so that the OS is gone before its addresses are another's."""
    node = seen.node
    assert node
    assert seen.work_began_at
    assert seen.deadline
    now = timezone.now()
    # An OS that has run can forge the VMM's reports. A node that is broken fails its erase.
    fault = Failure(**seen.error).node_fault if seen.error and not seen.has_run else ""
    if now < seen.work_began_at + POWER_OFF_TIME and not node.is_in_doubt:
        # The node's own release tries again, and no node is erased or reused without that.
        with suppress(steps.NodeFault):
            if not steps.set_power(node, on=False):
                return False
    try:
        if not (node.is_in_doubt or switch.set_ports(node, seen.id, "release", uses_vmm=False)):
            if now < seen.deadline:
                return False
            fault = "Its switch ports were not released in time."
    except switch.SwitchHookError as error:
        fault = str(error)
    with moves.unchanged(seen) as instance:
        destroy_keys(instance)
        allocation.release(node.id, instance.id, fault=fault)
        usage.stop(instance)
        instance.update(node=None)
    return True


def destroy_keys(instance: Instance) -> None:
    """Makes what the instance's disk holds unreadable, whatever becomes of the erase."""
    if deployment := getattr(instance, "deployment", None):
        Conversion.objects.filter(deployment=deployment).delete()
        if volumes.destroy(deployment.id):
            timeline.record(instance, "key-destroyed", "The disk's key was destroyed.")
