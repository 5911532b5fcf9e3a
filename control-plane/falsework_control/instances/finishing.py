"""What follows the start of an OS: confirm the boot, then hand the node over to its own disk.

None of this harms the running OS by failing, so a fault is a warning, and is retried.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame.reconcilers import nudge
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Deployment, DeployMethod, Instance
from falsework_control.instances.power import POLL_SECONDS
from falsework_control.instances.states import InstanceState
from falsework_control.networks import switch
from falsework_control.nodes import exports, steps

# A node that restarted just before the switch is still on its way into the VMM, which would ask
# for ever with a token that had ended.
EXPORT_LINGER = timedelta(minutes=10)
LONGEST_SILENCE = timedelta(minutes=10)
RETRY_SECONDS = 60
# Nobody waits for the confirmation while the VMM is at work, and each look costs Ironic dearly.
CONFIRM_SECONDS = 10

BOOT_DEVICE, SWITCH_PORTS, SILENT = "boot-device", "switch-ports", "vmm-silent"
DISK_ERROR = "disk-error"


def unfinished() -> Q:
    """The instances for which there is something to do here."""
    lingered = timezone.now() - EXPORT_LINGER
    return (
        Q(deployment__started_at__isnull=False, deployment__boot_confirmed=False)
        | Q(deployment__vmm_left_at__isnull=False, deployment__bare_metal_at=None)
        | Q(deployment__bare_metal_at__isnull=False, deployment__ports_set=False)
        | Q(deployment__bare_metal_at__lte=lingered, deployment__export_open=True)
    )


def finish(seen: Instance, deployment: Deployment) -> float | None:
    try:
        if not _advance(seen, deployment):
            return CONFIRM_SECONDS if deployment.needs_vmm else POLL_SECONDS
    except steps.NodeFault as fault:
        message = "The node's boot device could not be set yet. It boots through the VMM meanwhile."
        failure = Failure(BOOT_DEVICE, message, str(fault))
    except switch.SwitchHookError as error:
        message = "The node's switch ports could not be set for bare metal yet."
        failure = Failure(SWITCH_PORTS, message, str(error))
    else:
        withdraw_warning(deployment, BOOT_DEVICE, SWITCH_PORTS)
        return None
    with moves.unchanged(seen) as instance:
        warn(instance, failure)
    return RETRY_SECONDS


def _advance(seen: Instance, deployment: Deployment) -> bool:
    """Whether all is done that can be done until the VMM next reports."""
    node = seen.node
    assert node
    if not deployment.boot_confirmed:
        if not (
            steps.offer_vmm(node, just_booted=True)
            if deployment.needs_vmm
            else steps.confirm_boot(node)
        ):
            return False
        deployment.update(boot_confirmed=True)
    # Switching any sooner would let a restart slip past the VMM, which could then never report.
    if deployment.needs_vmm:
        return True
    if deployment.bare_metal_at is None:
        if not steps.boot_from_disk(node):
            return False
        with moves.unchanged(seen):
            deployment.update(bare_metal_at=(now := timezone.now()))
            message = "The VMM is gone, and the node boots from its disk."
            took = {} if deployment.conversion_asked_at else deployment.milestone(now)
            timeline.record(seen, "bare-metal", message, **took)
    if not deployment.ports_set:
        is_ours = deployment.method != DeployMethod.ADOPTED
        if is_ours and not switch.set_ports(
            node, seen.id, "bare-metal", uses_vmm=deployment.streams
        ):
            return False
        deployment.update(ports_set=True)
    return True


def end_export(seen: Instance, deployment: Deployment) -> None:
    """Ends the export if its time has come, and with it the last copy of the overlay."""
    switched_at = deployment.bare_metal_at
    if deployment.export_open and switched_at and switched_at + EXPORT_LINGER <= timezone.now():
        with moves.unchanged(seen):
            exports.close(deployment.export_id)
            deployment.update(export_open=False, orders=None)


def notice_lapsed_boots() -> None:
    """An OS restarts without asking, so its node must be able to boot the VMM at any time.

    It cannot once Ironic has lost its database, or the AoE server has a new key.
    """
    confirmed = Deployment.objects.filter(
        export_open=True, vmm_left_at=None, asked_at__isnull=False, boot_confirmed=True
    )
    exports = confirmed.exclude(instance__node=None).values_list("instance__node", "export_id")
    lapsed = confirmed.filter(export_id__in=steps.lapsed_offers(dict(exports)))
    for deployment in lapsed.select_related("instance"):
        deployment.update(boot_confirmed=False)
        nudge(deployment.instance)


def notice_silence() -> None:
    """Warns of each VMM that has stopped reporting. The next report withdraws the warning."""
    silent = {
        "state": InstanceState.RUNNING,
        "deployment__vmm_left_at": None,
        "deployment__reported_at__lt": timezone.now() - LONGEST_SILENCE,
        "deployment__warning__isnull": True,
    }
    message = (
        "The VMM has stopped reporting, so its work may have stopped. "
        "The node may be off, or cut off from the AoE server."
    )
    for instance_id in Instance.objects.filter(**silent).values_list("id", flat=True):
        with transaction.atomic():
            if instance := moves.lock(id=instance_id, **silent):
                warn(instance, Failure(SILENT, message))


def withdraw_warning(deployment: Deployment, *codes: str) -> None:
    if deployment.warning and deployment.warning["code"] in codes:
        deployment.update(warning=None)


def warn(instance: Instance, failure: Failure) -> None:
    if (instance.deployment.warning or {}).get("code") != failure.code:
        timeline.record(instance, "warning", failure.message, code=failure.code)
    instance.deployment.update(warning=failure.to_json())
