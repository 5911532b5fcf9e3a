"""What root in a guest can do with the TPM that it shares with the pre-boot stage."""

import base64
import hashlib
import struct

from tpm2_pytss import (
    ESAPI,
    ESYS_TR,
    TPM2_ALG,
    TPM2_SE,
    TPM2B_PUBLIC,
    TPMA_OBJECT,
    TPMT_SYM_DEF,
    PyTCTI,
)
from tpm2_pytss.utils import NoSuchIndex, create_ek_template

BANKS = {4: "sha1", 11: "sha256", 12: "sha384", 13: "sha512"}
NO_ACTION = 3
SIGNS_QUOTES = (
    TPMA_OBJECT.FIXEDTPM
    | TPMA_OBJECT.FIXEDPARENT
    | TPMA_OBJECT.SENSITIVEDATAORIGIN
    | TPMA_OBJECT.USERWITHAUTH
    | TPMA_OBJECT.RESTRICTED
    | TPMA_OBJECT.SIGN_ENCRYPT
    | TPMA_OBJECT.NODA
)


def text(data):
    return base64.b64encode(bytes(data)).decode()


class Device(PyTCTI):
    """The guest's /dev/tpm0, reached through its shell."""

    def __init__(self, server):
        super().__init__()
        self._server = server

    def do_transmit(self, command):
        self._response = self._server.sh(
            f"echo {text(command)} | base64 -d >/tmp/command; exec 3<>/dev/tpm0;"
            " { dd if=/tmp/command bs=4096 >&3; dd bs=4096 count=1 <&3; } 2>/dev/null | base64"
        )

    def do_receive(self, timeout):
        return base64.b64decode(self._response)


class Prover:
    """Does what the pre-boot stage does, with the node's own endorsement key."""

    def __init__(self, server):
        self.tpm = ESAPI(Device(server))
        _, template = create_ek_template("EK-ECC256", _no_index)
        signer = TPM2B_PUBLIC.parse("ecc256:ecdsa-sha256:null", objectAttributes=SIGNS_QUOTES)
        (self._endorsement, endorsement, *_), (self._signer, signing, *_) = (
            self.tpm.create_primary(None, it, ESYS_TR.ENDORSEMENT) for it in (template, signer)
        )
        self.identity = {
            "step": "identity",
            "endorsement_key": text(endorsement.marshal()),
            "attestation_key": text(signing.marshal()),
        }

    def evidence(self, challenge, server_key, events):
        nonce, recipient = self._activate(challenge), bytes([9]).ljust(32, b"\0")
        bound = hashlib.blake2s(b"falsework quote 1" + recipient + server_key + nonce).digest()
        quote, signature = self.tpm.quote(self._signer, "sha256:0,2,4", bound)
        return {
            "step": "evidence",
            "nonce": text(nonce),
            "recipient": recipient.hex(),
            "quote": text(quote),
            "signature": text(signature.marshal()),
            "locality": 0,
            "events": [
                {"pcr": pcr, "digest": digests["sha256"].hex()}
                for pcr, digests in events
                if pcr in (0, 2, 4)
            ],
            "clears_memory": False,
        }

    def _activate(self, challenge):
        nobody, no_cipher = ESYS_TR.NONE, TPMT_SYM_DEF(algorithm=TPM2_ALG.NULL)
        session = self.tpm.start_auth_session(
            nobody, nobody, TPM2_SE.POLICY, no_cipher, TPM2_ALG.SHA256
        )
        self.tpm.policy_secret(ESYS_TR.ENDORSEMENT, session, b"", b"", b"", 0)
        sealed = (base64.b64decode(challenge[part]) for part in ("credential", "secret"))
        nonce = self.tpm.activate_credential(
            self._signer, self._endorsement, *sealed, session2=session
        )
        self.tpm.flush_context(session)
        return bytes(nonce)


def event_log(server):
    """Each event's PCR, and its digest in each bank."""
    server.sh("mount -t securityfs none /sys/kernel/security")
    log = base64.b64decode(server.sh("base64 /sys/kernel/security/tpm0/binary_bios_measurements"))
    at, events = 32 + struct.unpack_from("<I", log, 28)[0], []
    while at < len(log):
        pcr, kind, count = struct.unpack_from("<III", log, at)
        at, digests = at + 12, {}
        for _ in range(count):
            bank = BANKS[struct.unpack_from("<H", log, at)[0]]
            size = hashlib.new(bank).digest_size
            digests[bank], at = log[at + 2 : at + 2 + size], at + 2 + size
        at += 4 + struct.unpack_from("<I", log, at)[0]
        if kind != NO_ACTION:
            events.append((pcr, digests))
    return events


def registers(server, pcr):
    """One PCR's value in each bank that the TPM has."""
    lines = server.sh(f"cd /sys/class/tpm/tpm0 && grep -H . pcr-*/{pcr}").splitlines()
    return {line[4 : line.index("/")]: bytes.fromhex(line.split(":")[1]) for line in lines}


def replay(bank, digests):
    value = bytes(hashlib.new(bank).digest_size)
    for digest in digests:
        value = hashlib.new(bank, value + digest).digest()
    return value


def _no_index(index):
    raise NoSuchIndex(index)
