"""Makes, opens, sends and destroys volume keys."""

import base64
import hashlib
import secrets
from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from django.db import connection, transaction

from falsework_control.frame.problems import Conflict
from falsework_control.keys import master
from falsework_control.keys.models import VolumeKey

KEY_BYTES = 64
_WRAP_LABEL = b"falsework volume key 1"


@transaction.atomic
def create(owner: UUID) -> VolumeKey:
    """A node is sent a key only by a later transaction, so the key is durable by then."""
    key = VolumeKey(owner=owner)
    _store(key, secrets.token_bytes(KEY_BYTES))
    return key


def reveal(key: VolumeKey) -> bytes:
    opened = master.unwrap(key.wrapped)
    if opened[:-KEY_BYTES] != key.id.bytes:
        raise master.MasterKeyError("A stored volume key is another disk's.")
    return opened[-KEY_BYTES:]


def wrap_to(recipient: bytes, key: VolumeKey) -> dict[str, str]:
    """The key as orders carry it, for the holder of one X25519 key alone."""
    own = X25519PrivateKey.generate()
    sender = own.public_key().public_bytes_raw()
    shared = own.exchange(X25519PublicKey.from_public_bytes(recipient))
    wrapping = hashlib.blake2s(_WRAP_LABEL + shared + sender + recipient).digest()
    sealed = ChaCha20Poly1305(wrapping).encrypt(bytes(12), reveal(key), None)
    return {"sender": sender.hex(), "sealed": base64.b64encode(sealed).decode()}


def unreadable() -> dict[str, str]:
    """Each master key that does not open its volume keys, and why.

    Another Vault, or a key that was made again, has the same name. So the volume keys that were
    wrapped first and last under each name are really opened.
    """
    causes: dict[str, str] = {}
    for age in ("updated_at", "-updated_at"):
        for key in (
            VolumeKey.objects.exclude(master__in=causes).order_by("master", age).distinct("master")
        ):
            try:
                reveal(key)
            except master.MasterKeyError as error:
                causes[key.master] = error.detail
    return causes


def destroy(owner: UUID) -> int:
    """Returns how many keys the owner had."""
    return VolumeKey.objects.filter(owner=owner).delete()[0]


def rewrap(most: int) -> None:
    """Puts up to so many keys under the present master key.

    One that does not open holds no other back, and is complained of at the end.
    """
    stale = VolumeKey.objects.exclude(master=master.current_name())
    moved, complaint = 0, None
    for key_id in stale.order_by("id").values_list("id", flat=True):
        try:
            with transaction.atomic():
                if key := stale.select_for_update(no_key=True).filter(id=key_id).first():
                    _store(key, reveal(key))
        except master.MasterKeyError as error:
            complaint = complaint or f"The volume key {key_id} cannot be rewrapped. {error}"
            master.current_name()  # Raises if the fault is not this key's.
        else:
            if (moved := moved + 1) == most:
                return
    if complaint:
        raise Conflict(complaint, code="unreadable-key")


def _store(key: VolumeKey, secret: bytes) -> None:
    """A value that does not open again, or that a crash could take back, would lose a disk."""
    key.wrapped = master.wrap(key.id.bytes + secret)
    key.master = master.name_of(key.wrapped)
    if reveal(key) != secret:
        raise master.MasterKeyError("The master key does not open what it has just wrapped.")
    commit_durably()
    key.save()


def commit_durably() -> None:
    """Has this transaction's commit wait for the disk, even where the server's default does not."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )
