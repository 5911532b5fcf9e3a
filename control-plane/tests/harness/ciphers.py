"""Instances with encrypted disks, over a `Fleet`. `trust/` tests attestation, with a real TPM."""

import base64
import hashlib

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from falsework_control.instances.states import InstancePhase
from falsework_control.keys import volumes
from falsework_control.keys.models import VolumeKey
from falsework_control.nodes import exports
from harness.cloud import Cloud

_BOOT_SECRET = X25519PrivateKey.generate()
_RECIPIENT = _BOOT_SECRET.public_key().public_bytes_raw()


class Verdicts:
    """Takes the place of attestation. Every boot is believed, unless its node has a refusal."""

    def __init__(self, monkeypatch):
        self.refusals = {}
        monkeypatch.setattr(exports, "_attest", self._judge)

    def _judge(self, export, _):
        refusal = self.refusals.get(export.node.name, "")
        return exports.Verdict(None if refusal else _RECIPIENT, refusal)


def keys_in(orders):
    """The key that the disk is under, and the one that it is to end under, in hex."""
    conversion = orders.get("conversion") or {}
    return _unwrap(orders.get("encryption", orders)["key"]), _unwrap(conversion.get("new_key"))


def _unwrap(wrapped):
    if wrapped is None:
        return None
    sender = bytes.fromhex(wrapped["sender"])
    shared = _BOOT_SECRET.exchange(X25519PublicKey.from_public_bytes(sender))
    cipher = ChaCha20Poly1305(
        hashlib.blake2s(b"falsework volume key 1" + shared + sender + _RECIPIENT).digest()
    )
    return cipher.decrypt(bytes(12), base64.b64decode(wrapped["sealed"]), None).hex()


def stored_keys():
    return {volumes.reveal(key).hex() for key in VolumeKey.objects.all()}


class CipherCloud(Cloud):
    def add_node(self, name=None, *, has=None, **columns):
        return self.fleet.add(name, hardware_has={"tpm": True, **(has or {})}, **columns)

    def plain(self, name="web", *, has=None, **body):
        self.add_node(has=has)
        return self.on_bare_metal(name, **body)

    def encrypted(self, name="web", *, has=None):
        self.add_node(has=has)
        server = self.streaming(name, encrypt=True)
        server.report("devirtualizing")
        return server

    def converting(self, action, name="web"):
        self.act(action, name)
        self.reach("running", name)
        return self.server(name)

    def midway(self, action):
        """A new instance, in the midst of that conversion."""
        self.plain() if action == "encrypt" else self.encrypted()
        return self.converting(action)

    def phase(self, name="web"):
        """As the instance shows it, and as the list's filter finds it."""
        shown = self.show(name)["phase"]
        found = [
            phase
            for phase in InstancePhase.values
            if name in (each["name"] for each in self.api.items("/instances", phase=phase))
        ]
        assert found == [shown]
        return shown
