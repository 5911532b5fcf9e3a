"""Reads an SSH public key as people paste it, and writes it as one `authorized_keys` line."""

import base64
import binascii
import hashlib
import re
from dataclasses import dataclass

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

SHORTEST_RSA_BITS = 2048
KINDS = (
    "ssh-ed25519",
    "ssh-rsa",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
)
_RFC_4716 = re.compile(r"-+ BEGIN SSH2 PUBLIC KEY -+\n(.*)\n-+ END SSH2 PUBLIC KEY -+", re.DOTALL)


class PublicKeyError(ValueError):
    """Its message never quotes the input, which may be a private key."""


@dataclass(frozen=True)
class PublicKey:
    line: str
    fingerprint: str


def parse(text: str) -> PublicKey:
    if "PRIVATE KEY" in text or text.startswith("PuTTY-User-Key-File"):
        raise PublicKeyError("This is a private key. Keep it secret, and give the .pub file.")
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if armoured := _RFC_4716.fullmatch("\n".join(lines)):
        unfolded = armoured[1].replace("\\\n", "").split("\n")
        return _checked("".join(line for line in unfolded if ":" not in line), "")
    if len(lines) != 1:
        raise PublicKeyError(f"Give one key, on one line; this has {len(lines)} lines.")
    kind, encoded, comment = [*lines[0].split(None, 2), "", ""][:3]
    if kind not in KINDS:
        raise PublicKeyError(f"A key must begin with one of {', '.join(KINDS)}.")
    key = _checked(encoded, comment)
    if not key.line.startswith(f"{kind} "):
        raise PublicKeyError(f"The key is not of the type {kind} that its line says.")
    return key


def _checked(encoded: str, comment: str) -> PublicKey:
    try:
        blob = base64.b64decode(encoded, validate=True)
        # RFC 4253, section 6.6: the blob begins with its own type, as a counted string.
        kind = blob[4 : 4 + int.from_bytes(blob[:4])].decode("ascii")
        line = f"{kind} {base64.b64encode(blob).decode()}"
        key = load_ssh_public_key(line.encode()) if kind in KINDS else None
    except (binascii.Error, ValueError, UnsupportedAlgorithm, NotImplementedError):
        key = None
    if key is None:
        raise PublicKeyError("The key is damaged, cut short, or of a type that is not supported.")
    if isinstance(key, RSAPublicKey) and key.key_size < SHORTEST_RSA_BITS:
        raise PublicKeyError(f"An RSA key needs at least {SHORTEST_RSA_BITS} bits.")
    fingerprint = base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
    comment = "".join(char if char.isprintable() else " " for char in comment)
    return PublicKey(f"{line} {comment}".strip(), f"SHA256:{fingerprint}")
