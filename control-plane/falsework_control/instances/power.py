"""Stop, start, reboot and rescue. None of them touches the deployment's fresh mark."""

from datetime import timedelta

from django.utils import timezone

from falsework_control.instances import moves
from falsework_control.instances.encryption import conversions
from falsework_control.instances.models import DeployMethod, Instance
from falsework_control.instances.states import InstanceState
from falsework_control.networks import switch
from falsework_control.nodes import steps
from falsework_control.nodes.models import Export

POLL_SECONDS = 1
SHUTDOWN_GRACE = timedelta(minutes=2)


def shut_down(instance: Instance) -> bool:
    """Asks the OS to shut down, and cuts the power once it has had its time."""
    assert instance.node
    assert instance.work_began_at
    has_os = hasattr(instance, "deployment") and not instance.deployment.fresh
    may_ask = has_os and not instance.force and not instance.deployment.failure
    soft = may_ask and timezone.now() < instance.work_began_at + SHUTDOWN_GRACE
    return steps.set_power(instance.node, on=False, soft=soft)


def stop(seen: Instance) -> float | None:
    """Also the first half of a reboot."""
    if not shut_down(seen):
        return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        deployment = instance.deployment
        if deployment.filled_at and deployment.needs_vmm and not deployment.has_cipher:
            deployment.update(vmm_left_at=timezone.now())
        elif conversions.awaits_vmm(deployment):
            # Ironic powers a node on once for each export, and would wait for the boot just cut.
            conversions.take_over(instance)
        if instance.state == InstanceState.REBOOTING:
            moves.move(instance, "restart", "Powered off, and powering on again.")
        else:
            moves.move(instance, "halt", "Powered off.")
    return None


def start(seen: Instance) -> float | None:
    assert seen.node
    if not _boot_device_is_set(seen):
        return POLL_SECONDS
    powered_on_at = seen.deployment.powered_on_at
    was_done = powered_on_at is not None and powered_on_at > seen.state_changed_at
    if not was_done:
        # Ironic may have lost the node's boot, or hold it with an earlier key of the AoE server's.
        if seen.deployment.needs_vmm and not steps.offer_vmm(seen.node):
            return POLL_SECONDS
        if seen.mount_id and not steps.offer_view(seen.node, seen.deployment.id):
            return POLL_SECONDS
        if not steps.set_power(seen.node, on=True):
            return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        deployment = instance.deployment
        if not was_done:
            deployment.update(powered_on_at=timezone.now())
        if not deployment.needs_vmm:
            moves.move(instance, "run", "Powered on.")
        elif deployment.reported_at and deployment.reported_at > instance.state_changed_at:
            moves.move(instance, "run", "The OS has been started under the VMM.")
    return POLL_SECONDS


def _boot_device_is_set(seen: Instance) -> bool:
    """The VMM, to convert a disk that booted by itself; or that disk, once it does again."""
    deployment, node = seen.deployment, seen.node
    assert node
    if not deployment.converting:
        is_leaving = deployment.vmm_left_at and not deployment.bare_metal_at
        return not is_leaving or deployment.warning is not None
    if not deployment.needs_vmm:
        with moves.unchanged(seen) as instance:
            conversions.take_over(instance)
    elif deployment.asked_at:
        return True
    # Nothing is known of an adopted server's networks, so its switch ports are left as they are.
    elif deployment.method == DeployMethod.ADOPTED or switch.set_ports(
        node, seen.id, "boot", uses_vmm=True
    ):
        steps.boot_vmm(node, Export.objects.get(id=deployment.export_id))
    return False


def boot_rescue(seen: Instance) -> bool:
    assert seen.node
    is_wired = switch.set_ports(seen.node, seen.id, "boot", uses_vmm=False)
    return is_wired and steps.rescue(seen.node, seen.rescue_password)


def rescue(seen: Instance) -> float | None:
    if not boot_rescue(seen):
        return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        moves.move(instance, "enter-rescue", "The rescue system runs. Log in as user rescue.")
    return None


def unrescue(seen: Instance) -> float | None:
    assert seen.node
    if not steps.unrescue(seen.node):
        return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        instance.deployment.update(ports_set=False)
        moves.move(instance, "run", "The instance's own OS has been started.", rescue_password=None)
    return None
