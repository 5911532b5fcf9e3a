"""The master key: a secret from a file, or a key of Vault's transit engine.

A wrapped value is `file:v1:FINGERPRINT:BASE64`, which holds a nonce and AES-256-GCM's output, or
`vault:MOUNT/KEY:vN:BASE64`, which is Vault's own text with its key's place put in. All before the
last colon names the master key.
"""

import base64
import functools
import os
import re
import ssl
from typing import Any, Literal
from urllib.parse import quote

import httpx
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings

from falsework_control.frame.problems import Conflict, Unavailable

SHORTEST_SECRET = 32
NONCE_BYTES = 12
VAULT_SECONDS = 10
_VAULT_VALUE = re.compile(r"vault:(?P<mount>.+)/(?P<key>[^/]+):(?P<text>v\d+:[^:]*)")


class MasterKeyError(Unavailable):
    """The master key cannot be used just now. No message holds any part of a key."""

    code = "master-key-unavailable"


def source() -> Literal["vault", "file"] | None:
    """What new keys are wrapped by."""
    return "vault" if settings.VAULT_URL else "file" if settings.MASTER_KEY else None


def require() -> None:
    if source() is None:
        message = "Disks cannot be encrypted until an operator sets FALSEWORK_MASTER_KEY, or Vault."
        raise Conflict(message, code="no-master-key")


def name_of(wrapped: str) -> str:
    return wrapped.rpartition(":")[0]


def current_name() -> str:
    """Asks by wrapping, so that Vault's token needs no right to read the key's settings."""
    return name_of(wrap(b"probe"))


def wrap(secret: bytes) -> str:
    require()
    if source() == "vault":
        mount, key = settings.VAULT_MOUNT.strip("/"), settings.VAULT_KEY
        plaintext = base64.b64encode(secret).decode()
        text = _vault_text(f"{mount}/encrypt/{key}", "ciphertext", plaintext=plaintext)
        return f"vault:{mount}/{key}:{text.removeprefix('vault:')}"
    if len(settings.MASTER_KEY.strip()) < SHORTEST_SECRET:
        raise MasterKeyError(f"FALSEWORK_MASTER_KEY has fewer than {SHORTEST_SECRET} characters.")
    if "," in settings.MASTER_KEY:
        raise MasterKeyError(
            "FALSEWORK_MASTER_KEY has a comma, so FALSEWORK_OLD_MASTER_KEYS could never list it."
        )
    (name, cipher), nonce = _file_key(settings.MASTER_KEY), os.urandom(NONCE_BYTES)
    return f"{name}:{base64.b64encode(nonce + cipher.encrypt(nonce, secret, None)).decode()}"


def unwrap(wrapped: str) -> bytes:
    if found := _VAULT_VALUE.fullmatch(wrapped):
        path, text = f"{found['mount']}/decrypt/{found['key']}", f"vault:{found['text']}"
        return base64.b64decode(_vault_text(path, "plaintext", ciphertext=text))
    name, _, text = wrapped.rpartition(":")
    # Anybody could wrap a key of their choice under a secret that is not set.
    secrets = filter(str.strip, (settings.MASTER_KEY, *settings.OLD_MASTER_KEYS))
    known = dict(map(_file_key, secrets))
    if name not in known:
        raise MasterKeyError(
            f"The master key {name} is in neither FALSEWORK_MASTER_KEY nor "
            "FALSEWORK_OLD_MASTER_KEYS."
        )
    try:
        stored = base64.b64decode(text)
        return known[name].decrypt(stored[:NONCE_BYTES], stored[NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        raise MasterKeyError("A stored volume key is damaged.") from None


def rotate() -> None:
    """Has Vault make a new version. The old ones still open what they wrapped."""
    if source() != "vault":
        raise Conflict(
            "Only Vault rotates its own key. Put a new secret in FALSEWORK_MASTER_KEY and the old "
            "one in FALSEWORK_OLD_MASTER_KEYS, restart, and rewrap.",
            code="not-vault",
        )
    _vault(f"{settings.VAULT_MOUNT.strip('/')}/keys/{settings.VAULT_KEY}/rotate")


def _file_key(secret: str) -> tuple[str, AESGCM]:
    derived = HKDF(SHA256(), 40, None, b"falsework master key v1").derive(secret.strip().encode())
    return f"file:v1:{derived[32:].hex()}", AESGCM(derived[:32])


def _vault_text(path: str, wanted: str, **body: str) -> str:
    response = _vault(path, **body)
    try:
        return str(response.json()["data"][wanted])
    except (ValueError, KeyError, TypeError):
        raise MasterKeyError("FALSEWORK_VAULT_URL does not answer as Vault does.") from None


def _vault(path: str, **body: Any) -> httpx.Response:
    if not settings.VAULT_URL:
        raise MasterKeyError("A key is wrapped by Vault, and FALSEWORK_VAULT_URL is not set.")
    if not (settings.VAULT_TOKEN.isascii() and settings.VAULT_TOKEN.isprintable()):
        raise MasterKeyError("FALSEWORK_VAULT_TOKEN has characters that no token has.")
    url = f"{settings.VAULT_URL}/v1/{quote(path)}"
    try:
        headers = {"X-Vault-Token": settings.VAULT_TOKEN.strip()}
        response = _client(settings.VAULT_CA).post(url, json=body, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise MasterKeyError(f"Vault cannot be reached ({type(error).__name__}).") from None
    if not response.is_success:
        causes = {
            400: "cannot use the key",
            403: "refuses FALSEWORK_VAULT_TOKEN",
            404: "has no such transit engine",
            503: "is sealed",
        }
        cause = causes.get(response.status_code, "failed")
        raise MasterKeyError(f"Vault {cause} (status {response.status_code} for {path}).")
    return response


@functools.cache
def _client(authority: str) -> httpx.Client:
    try:
        verify = ssl.create_default_context(cadata=authority or None)
    except (ssl.SSLError, TypeError):
        raise MasterKeyError(
            "FALSEWORK_VAULT_CA is not a PEM certificate. A path goes in FALSEWORK_VAULT_CA_FILE."
        ) from None
    return httpx.Client(verify=verify, timeout=VAULT_SECONDS, trust_env=False)
