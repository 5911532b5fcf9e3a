"""A backup holds none of the secrets. It does hold enough to tell whether they are at hand."""

import hmac

from django.conf import settings
from django.core.management import CommandError

from falsework_control.backups import ironic
from falsework_control.backups.folder import Locks
from falsework_control.frame import encryption
from falsework_control.keys import master
from falsework_control.keys.models import VolumeKey

_DOMAIN = b"backup"


def make() -> Locks:
    one_for_each_master = VolumeKey.objects.order_by("master").distinct("master")
    return Locks(
        proof=encryption.encrypt(_ironic_proof(), _DOMAIN).hex(),
        volume_keys=list(one_for_each_master.values_list("wrapped", flat=True)),
    )


def try_secrets(locks: Locks, *, with_ironic: bool) -> None:
    try:
        proof = encryption.decrypt(bytes.fromhex(locks.proof), _DOMAIN)
    except encryption.DecryptionError:
        raise CommandError(
            "The backup was taken under another FALSEWORK_SECRET_KEY. Set that one, or add it to"
            " FALSEWORK_OLD_SECRET_KEYS."
        ) from None
    for wrapped in locks.volume_keys:
        try:
            master.unwrap(wrapped)
        except master.MasterKeyError as error:
            raise CommandError(f"The backup's disk keys do not open. {error.detail}") from None
    if with_ironic and proof != _ironic_proof():
        raise CommandError(
            f"The backup was taken under another FALSEWORK_IRONIC_SECRET. {ironic.WITHOUT}"
        )


def _ironic_proof() -> bytes:
    return hmac.digest(settings.IRONIC_SECRET.encode(), _DOMAIN, "sha256")
