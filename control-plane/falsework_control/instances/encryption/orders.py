"""The parts of a VMM's orders that concern the cipher."""

from typing import Any

from django.utils import timezone

from falsework_control.instances import disks
from falsework_control.instances.encryption import conversions, preflight
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Deployment, Instance
from falsework_control.keys import volumes
from falsework_control.keys.models import VolumeKey


def moderation(instance: Instance) -> dict[str, Any]:
    """While an encrypted disk is filled, the limits on a fill and on a conversion both hold."""
    deployment = instance.deployment
    bound = {"latency_bound_us": instance.latency_bound_ms * 1000}
    if not deployment.has_cipher:
        return {"max_bytes_per_second": instance.fill_bytes_per_second, **bound}
    limits = (
        0 if instance.conversion_paused else instance.conversion_bytes_per_second,
        None if deployment.filled_at else instance.fill_bytes_per_second,
    )
    return {
        "max_bytes_per_second": min((one for one in limits if one is not None), default=None),
        "cpu_percent": instance.conversion_cpu_percent,
        **({} if deployment.filled_at or deployment.orders is None else bound),
    }


def accept_takeover(instance: Instance, refusal: Failure | None) -> None:
    """For a VMM that has come beneath a plaintext OS. If it cannot stay, that OS is restarted."""
    deployment = instance.deployment
    assert instance.node
    if deployment.asked_at is None:
        deployment.update(boot_confirmed=False, powered_on_at=timezone.now())
    if refusal is None and (reason := preflight.unfit_reason(instance)):
        refusal = Failure("unfit", reason)
    # An earlier attempt may have failed because the hint named the wrong disk.
    if refusal is None and (deployment.disk is None or instance.node.runs_own_os):
        try:
            deployment.update(disk=disks.identity(disks.root_disk(instance.node)))
        except disks.UnfitError as error:
            refusal = error.failure
    if refusal:
        conversions.give_up(instance, refusal)


def for_whole_disk(deployment: Deployment, recipient: bytes | None) -> dict[str, Any]:
    """The verb `cipher`. Once the VMM has left, it only has the disk booted."""
    conversion = deployment.converting if deployment.needs_vmm else None
    return {
        "verb": "cipher",
        "disk": deployment.disk,
        "key": wrapped(deployment.key, recipient),
        "conversion": conversion
        and {
            "id": conversion.id.hex,
            "new_key": wrapped(conversion.new_key, recipient),
            "journal": conversion.journal,
            "converted": conversion.converted,
        },
    }


def wrapped(key: VolumeKey | None, recipient: bytes | None) -> dict[str, str] | None:
    if key is None:
        return None
    assert recipient, "A boot that has not attested is refused before this."
    return volumes.wrap_to(recipient, key)
