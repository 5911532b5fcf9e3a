from typing import Any

from django.utils import timezone

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.events import timeline
from falsework_control.frame.problems import Conflict
from falsework_control.instances.encryption import conversions, schemas
from falsework_control.instances.inputs import PowerOffIn
from falsework_control.instances.models import ConversionAction, Instance
from falsework_control.instances.schemas import InstanceOut
from falsework_control.keys import volumes
from falsework_control.keys.models import VolumeKey

router = Router(tags=["encryption"])


@router.post("/instances/{instance}/encrypt", response={202: InstanceOut})
def encrypt_instance(
    request: Request, instance: str, body: schemas.EncryptIn | None = None
) -> Instance:
    """Restarts it under the VMM, which then encrypts the OS's disk in place while the OS runs."""
    return _convert(request, instance, ConversionAction.ENCRYPT, body)


@router.post("/instances/{instance}/decrypt", response={202: InstanceOut})
def decrypt_instance(request: Request, instance: str, body: PowerOffIn | None = None) -> Instance:
    """Restarts it, decrypts its disk while the OS runs, and leaves it on bare metal."""
    return _convert(request, instance, ConversionAction.DECRYPT, body)


@router.post("/instances/{instance}/rekey", response={202: InstanceOut})
def rekey_instance(request: Request, instance: str, body: PowerOffIn | None = None) -> Instance:
    """Restarts it, and moves its disk to a new volume key. Earlier recovery kits stop working."""
    return _convert(request, instance, ConversionAction.REKEY, body)


@router.patch("/instances/{instance}/conversion-limits", response=InstanceOut)
def update_conversion_limits(
    request: Request, instance: str, body: schemas.ConversionLimitsChange
) -> Instance:
    """They hold for the conversion under way within a second or two, and for later ones."""
    found = request.caller.find(Instance, instance)
    wanted = {f"conversion_{name}": value for name, value in body.changes().items()}
    if changes := {key: new for key, new in wanted.items() if getattr(found, key) != new}:
        found.update(**changes)
        timeline.record(found, "updated", f"Changed: {', '.join(sorted(changes))}.", **changes)
    return found


@router.post("/instances/{instance}/recovery-kit", response=schemas.RecoveryKitOut)
@policy(role=Role.ADMIN, replayed=False)
def take_recovery_kit(request: Request, instance: str) -> dict[str, Any]:
    """Every key that the disk can be under, in clear. It is a POST so that it is audited."""
    found = request.caller.find(Instance, instance)
    deployment = getattr(found, "deployment", None)
    spares = conversions.spare_keys(deployment) if deployment else []
    if deployment is None or not (deployment.has_cipher or spares):
        raise Conflict(f"{found.name} is not encrypted.", code="not-encrypted")
    conversion = deployment.converting
    timeline.record(found, "recovery-kit", "A recovery kit was taken.")
    return {
        "version": schemas.KIT_VERSION,
        "instance": found.name,
        "instance_id": found.id,
        "taken_at": timezone.now(),
        "disk": deployment.disk,
        "key": _in_clear(deployment.key),
        "conversion": conversion
        and {
            "id": conversion.id.hex,
            "action": conversion.action,
            "new_key": _in_clear(conversion.new_key),
            "journal": conversion.journal,
        },
        "spare_keys": [_in_clear(key) for key in spares],
    }


def _convert(request: Request, reference: str, action: str, body: PowerOffIn | None) -> Instance:
    found = request.caller.find(Instance, reference)
    conversions.request(found, action, **(body.model_dump() if body else {}))
    return found


def _in_clear(key: VolumeKey | None) -> str | None:
    return volumes.reveal(key).hex() if key else None
