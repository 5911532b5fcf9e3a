"""Columns that are encrypted at rest, under a key derived from FALSEWORK_SECRET_KEY.

A stored value is a version byte, a 12-byte nonce, then AES-256-GCM's ciphertext and tag.
"""

import functools
import os
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings
from django.db import models

VERSION = b"\x01"
NONCE_BYTES = 12


class DecryptionError(Exception):
    """No configured key opens a stored value."""


@functools.cache
def _cipher(secret: str) -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, None, b"falsework columns v1").derive(secret.encode()))


def encrypt(plain: bytes, domain: bytes = b"column") -> bytes:
    """What is encrypted for one domain does not decrypt in another."""
    nonce = os.urandom(NONCE_BYTES)
    return VERSION + nonce + _cipher(settings.SECRET_KEY).encrypt(nonce, plain, VERSION + domain)


def decrypt(stored: bytes, domain: bytes = b"column") -> bytes:
    version, nonce, sealed = stored[:1], stored[1 : 1 + NONCE_BYTES], stored[1 + NONCE_BYTES :]
    for secret in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS):
        try:
            return _cipher(secret).decrypt(nonce, sealed, version + domain)
        except (InvalidTag, ValueError):
            continue
    raise DecryptionError(
        "Neither FALSEWORK_SECRET_KEY nor FALSEWORK_OLD_SECRET_KEYS opens a stored secret."
    )


class EncryptedField(models.Field[Any, Any]):
    def db_type(self, connection: Any) -> str:
        return "bytea"

    def get_lookup(self, lookup_name: str) -> Any:
        # Equal values have different ciphertexts, so any other filter would silently miss.
        return super().get_lookup(lookup_name) if lookup_name == "isnull" else None


class EncryptedBytesField(EncryptedField):
    def get_prep_value(self, value: bytes | None) -> bytes | None:
        return None if value is None else encrypt(bytes(value or b""))

    def from_db_value(self, value: bytes | None, *_: object) -> bytes | None:
        return None if value is None else decrypt(bytes(value))


class EncryptedTextField(EncryptedField):
    def get_prep_value(self, value: str | None) -> bytes | None:
        return None if value is None else encrypt(value.encode())

    def from_db_value(self, value: bytes | None, *_: object) -> str | None:
        return None if value is None else decrypt(bytes(value)).decode()
