"""The life of a conversion. Every function needs the instance's lock."""

from typing import Any
from uuid import uuid4

from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame.problems import Conflict
from falsework_control.instances import moves
from falsework_control.instances.encryption import preflight
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Conversion, ConversionAction, Deployment, Instance
from falsework_control.instances.states import MACHINE
from falsework_control.keys import volumes
from falsework_control.keys.models import VolumeKey
from falsework_control.nodes import documents, exports

_ENDS = {
    ConversionAction.ENCRYPT: ("encrypted", "The whole disk is encrypted."),
    ConversionAction.REKEY: ("rekeyed", "The disk is under its new key. The old one is destroyed."),
    ConversionAction.DECRYPT: ("decrypted", "The disk is decrypted, and its key destroyed."),
}


def request(instance: Instance, action: str, *, force: bool = False, anyway: bool = False) -> None:
    """Restarts the instance into the conversion: a key is released only to a boot that attests."""
    moves.require(instance, action)
    if not anyway and (reason := preflight.unfit_reason(instance)):
        raise Conflict(f"Cannot {action} {instance.name}. {reason}", code="unfit")
    deployment = instance.deployment
    if deployment.key:
        volumes.reveal(deployment.key)  # If this fails, the server would not come back.
    new_key = None if action == ConversionAction.DECRYPT else volumes.create(deployment.id)
    Conversion.objects.create(deployment=deployment, action=action, new_key=new_key)
    deployment.update(conversion_asked_at=timezone.now(), conversion_error=None, ready_at=None)
    message = f"Asked to {action}, which takes one restart."
    moves.move(instance, action, message, error=None, force=force, encrypt=new_key is not None)


def take_over(instance: Instance) -> None:
    """Gives the VMM an export again, for a node that is off and has been booting from its disk."""
    deployment = instance.deployment
    assert instance.node
    exports.close(deployment.export_id)
    deployment.update(
        export_id=uuid4(),
        export_open=True,
        filled_at=deployment.filled_at or timezone.now(),
        ports_set=False,
        # There is no boot to confirm before the VMM has asked for its orders.
        boot_confirmed=True,
        **dict.fromkeys(("orders", "asked_at", "vmm_left_at", "bare_metal_at", "failure")),
    )
    exports.open_stream(instance.node, deployment.export_id, "", False)


def awaits_vmm(deployment: Deployment) -> bool:
    """`take_over` has been done, and no VMM has asked for its orders since."""
    return bool(deployment.converting and deployment.needs_vmm and deployment.asked_at is None)


def can_give_up(deployment: Deployment | None) -> bool:
    conversion = deployment.converting if deployment else None
    return bool(conversion and not (conversion.journal or conversion.may_have_begun))


def give_up(instance: Instance, failure: Failure) -> None:
    """Ends a conversion that has changed no sector, and restarts the server as it was.

    Its key stays as a spare, until the instance's are destroyed. A database that was restored may
    not know that the key was sent, or that sectors are under it.
    """
    deployment, now = instance.deployment, timezone.now()
    _end(deployment)
    changes: dict[str, Any] = {"conversion_error": failure.to_json(), "warning": None}
    if deployment.needs_vmm:
        changes["filled_at"] = now
        if deployment.key_id is None:
            changes |= {"vmm_left_at": now, "boot_confirmed": False}
    deployment.update(**changes)
    instance.update(encrypt=deployment.key_id is not None)
    message = f"{failure.message} The disk is as it was."
    timeline.record(instance, "conversion-given-up", message, code=failure.code)
    if MACHINE.allows(instance.state, "reboot") and instance.state != "rebooting":
        moves.move(instance, "reboot", "Restarting the OS as it was.", force=True, error=None)


def spare_keys(deployment: Deployment) -> list[VolumeKey]:
    """Those of conversions that were given up."""
    live = (deployment.key_id, deployment.converting and deployment.converting.new_key_id)
    owned = VolumeKey.objects.filter(owner=deployment.id).order_by("created_at")
    return [key for key in owned if key.id not in live]


def progressed(instance: Instance, report: documents.ConversionProgress) -> None:
    """The answer to each stage's report lets the VMM take a step that cannot be undone."""
    deployment = instance.deployment
    conversion = deployment.conversion
    _check_order(conversion, report)
    if conversion.converted and report.stage == "converting":
        return
    if conversion.journal is None or report.stage != "converting":
        volumes.commit_durably()
    if conversion.journal is None:
        timeline.record(instance, "converting", "The VMM has begun to convert the disk.")
    conversion.update(
        journal=report.journal.model_dump(),
        converted=report.stage != "converting",
        progress=report.model_dump(exclude={"kind", "id", "stage", "journal"}),
    )
    if report.stage == "settled":
        old_key, action = deployment.key, ConversionAction(conversion.action)
        deployment.update(key=conversion.new_key, filled_at=timezone.now())
        _end(deployment)
        if old_key:
            old_key.delete()
        instance.update(encrypt=deployment.key_id is not None)
        timeline.record(instance, *_ENDS[action])


def _check_order(conversion: Conversion, report: documents.ConversionProgress) -> None:
    """A VMM enters a stage only once the one before is stored, so no stage may be skipped."""
    if conversion.journal not in (None, report.journal.model_dump()):
        # Were this answered, the next boot would look for the journal in the wrong place.
        raise Conflict("This conversion's journal is in another place.", code="wrong-journal")
    needed = {"converted": conversion.journal, "settled": conversion.converted}
    if not needed.get(report.stage, True):
        raise Conflict(f"The stage before {report.stage} was not reported.", code="wrong-stage")


def _end(deployment: Deployment) -> None:
    deployment.conversion.delete()
    deployment._state.fields_cache["conversion"] = None
