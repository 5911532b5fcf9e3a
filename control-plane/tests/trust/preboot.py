"""Firmware and the VMM's pre-boot stage, played on a real swtpm against the real agent API."""

import base64
import hashlib
import struct
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from django.conf import settings
from tpm2_pytss import (
    ESAPI,
    ESYS_TR,
    TPM2_ALG,
    TPM2_SE,
    TPM2B_ENCRYPTED_SECRET,
    TPM2B_ID_OBJECT,
    TPM2B_PUBLIC,
    TPML_DIGEST_VALUES,
    TPMT_HA,
    TPMT_SYM_DEF,
    TPMU_HA,
)

from falsework_control.nodes import documents, hardware
from harness import servers

# The least that passes for a PE file: its header's place, and no signatures.
VMM = (bytes(0x3C) + struct.pack("<I", 0x40)).ljust(512, b"\0") + b"the VMM"
FIRMWARE = (
    (0, b"firmware 1.0"),
    (2, b"the NIC's option ROM"),
    (4, b"Calling EFI Application from Boot Option"),
    *((pcr, bytes(4)) for pcr in (0, 2, 4)),
)
_CONFINED = "fixedtpm|fixedparent|sensitivedataorigin|restricted"
_ENDORSEMENT_POLICY = "837197674484b3f81a90cc8d46a5d724fd52d76e06520b64f2a1da1b331469aa"


def text(structure):
    return base64.b64encode(structure).decode()


class Tpm:
    def __init__(self, folder):
        self.folder, self.power = Path(folder), ExitStack()

    def reset(self):
        """A cold boot: the PCRs are zero again, and the seeds are the same."""
        self.power.close()
        path = self.folder / "socket"
        path.unlink(missing_ok=True)
        serve = ["swtpm", "socket", "--tpm2", f"--tpmstate=dir={self.folder}"]
        serve += [f"--server=type=unixio,path={path}", f"--ctrl=type=unixio,path={path}.ctrl"]
        serve += ["--flags=not-need-init,startup-clear"]
        self.power.enter_context(servers.running(serve, stderr=subprocess.DEVNULL))
        servers.wait_for(lambda: path.exists() and path.with_suffix(".ctrl").exists())
        self.api, self.log = self.power.enter_context(ESAPI(f"swtpm:path={path}")), []
        self.endorsement, endorsement_key = self.create(
            "ecc256:aes128cfb",
            f"{_CONFINED}|adminwithpolicy|decrypt",
            authPolicy=bytes.fromhex(_ENDORSEMENT_POLICY),
        )
        self.fingerprint = hashlib.sha256(endorsement_key.to_der()).hexdigest()
        self.identity = {"step": "identity", "endorsement_key": text(endorsement_key.marshal())}
        self.make_signer(f"{_CONFINED}|userwithauth|noda|sign")

    def make_signer(self, attributes):
        self.signer, key = self.create("ecc256:ecdsa-sha256:null", attributes)
        self.identity["attestation_key"] = text(key.marshal())

    def create(self, algorithm, attributes, **more):
        template = TPM2B_PUBLIC.parse(algorithm, attributes, **more)
        return self.api.create_primary(None, template, ESYS_TR.ENDORSEMENT)[:2]

    def extend(self, pcr, data, description=None):
        digest = hashlib.sha256(data).digest()
        value = TPMT_HA(hashAlg=TPM2_ALG.SHA256, digest=TPMU_HA(sha256=digest))
        self.api.pcr_extend(ESYS_TR(pcr), TPML_DIGEST_VALUES([value]))
        description = description or data.decode().strip("\0")
        self.log.append({"pcr": pcr, "digest": digest.hex(), "description": description})

    def activate(self, challenge):
        nobody, plain = ESYS_TR.NONE, TPMT_SYM_DEF(algorithm=TPM2_ALG.NULL)
        session = self.api.start_auth_session(
            nobody, nobody, TPM2_SE.POLICY, plain, TPM2_ALG.SHA256
        )
        try:
            self.api.policy_secret(ESYS_TR.ENDORSEMENT, session, b"", b"", b"", 0)
            credential = TPM2B_ID_OBJECT(base64.b64decode(challenge["credential"]))
            secret = TPM2B_ENCRYPTED_SECRET(base64.b64decode(challenge["secret"]))
            keys = (self.signer, self.endorsement)
            return bytes(self.api.activate_credential(*keys, credential, secret, session2=session))
        finally:
            self.api.flush_context(session)


@contextmanager
def tpm():
    with tempfile.TemporaryDirectory(prefix="falsework-tpm-", dir="/tmp") as folder:
        chip = Tpm(folder)
        with chip.power:
            yield chip


class Machine:
    """A `Server` with a TPM."""

    def __init__(self, server, tpm):
        self.server, self.tpm = server, tpm
        server.inventory["tpm"] = True
        hardware.record_inventory(server.node, documents.Inventory(**server.inventory))

    def boot(self, firmware=FIRMWARE, binary=VMM):
        self.tpm.reset()
        for pcr, data in firmware:
            self.tpm.extend(pcr, data)
        # Authenticode leaves out the checksum, and the entry that names the signatures.
        measured = binary[:152] + binary[156:232] + binary[240:]
        self.tpm.extend(4, measured, "http://192.0.2.1/vmm.efi?token=0123abcd")
        self.secret = X25519PrivateKey.generate()
        self.recipient = self.secret.public_key().public_bytes_raw()
        return self

    def send(self, step, expect=200):
        return self.server.send("orders", expect, **self.server.inventory, attestation=step)

    def evidence(self, nonce=None, pcrs="sha256:0,2,4", server_key=None):
        nonce = nonce or self.tpm.activate(self.send(self.tpm.identity))
        server_key = server_key or bytes.fromhex(settings.AOE_PUBLIC_KEY)
        bound = hashlib.blake2s(b"falsework quote 1" + self.recipient + server_key + nonce)
        quote, signature = self.tpm.api.quote(self.tpm.signer, pcrs, bound.digest())
        return {
            "step": "evidence",
            "nonce": text(nonce),
            "recipient": self.recipient.hex(),
            "quote": text(bytes(quote)),
            "signature": text(signature.marshal()),
            "locality": 0,
            "events": list(self.tpm.log),
            "clears_memory": True,
        }

    def ask(self):
        self.server.orders = self.send(self.evidence())
        return self.server.orders

    def unwrap(self, wrapped):
        sender = bytes.fromhex(wrapped["sender"])
        shared = self.secret.exchange(X25519PublicKey.from_public_bytes(sender))
        key = hashlib.blake2s(b"falsework volume key 1" + shared + sender + self.recipient).digest()
        return ChaCha20Poly1305(key).decrypt(bytes(12), base64.b64decode(wrapped["sealed"]), None)
