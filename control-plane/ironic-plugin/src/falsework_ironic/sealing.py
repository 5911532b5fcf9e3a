"""Opens the secrets that the control plane seals, so that Ironic's database holds none in clear."""

import base64
import hashlib
import hmac
import os

from cryptography.fernet import Fernet, InvalidToken
from ironic.common import exception

PREFIX = "sealed:v1:"


def unseal(text: str) -> str:
    """Returns the secret in `text`, or `text` itself if it was never sealed."""
    if not text.startswith(PREFIX):
        return text
    secret = os.environ["FALSEWORK_IRONIC_SECRET"].encode()
    key = hmac.digest(secret, b"falsework sealed v1", hashlib.sha256)
    try:
        return Fernet(base64.urlsafe_b64encode(key)).decrypt(text.removeprefix(PREFIX)).decode()
    except InvalidToken:
        raise exception.InvalidParameterValue(
            "A secret of this node was sealed with another FALSEWORK_IRONIC_SECRET."
        ) from None
