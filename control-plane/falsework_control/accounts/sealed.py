"""Small values that a client carries for us, and can neither read nor alter."""

import base64
import json
import time
from typing import Any

from falsework_control.frame import encryption


def seal(purpose: str, value: Any, seconds: int) -> str:
    plain = json.dumps([purpose, time.time() + seconds, value]).encode()
    return base64.urlsafe_b64encode(encryption.encrypt(plain, b"sealed")).decode().rstrip("=")


def unseal(purpose: str, text: str) -> Any:
    """The value; or None if it is forged, stale, or was sealed for something else."""
    try:
        plain = encryption.decrypt(base64.urlsafe_b64decode(text + "=="), b"sealed")
    except (ValueError, encryption.DecryptionError):
        return None
    sealed_for, expiry, value = json.loads(plain)
    return value if sealed_for == purpose and time.time() < expiry else None
