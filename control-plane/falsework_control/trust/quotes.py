"""The checks on what a TPM has written. Pure functions, free of Django."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from tpm2_pytss import (
    TPM2_ALG,
    TPM2_GENERATED,
    TPM2_ST,
    TPM2B_PUBLIC,
    TPMA_OBJECT,
    TPML_PCR_SELECTION,
    TPMS_ATTEST,
    TPMT_SIGNATURE,
    TSS2_Exception,
)
from tpm2_pytss.utils import make_credential

from falsework_control.nodes.documents import Evidence

PCRS = (0, 2, 4)
_QUOTE_LABEL = b"falsework quote 1"
# A key that never leaves its TPM, and works only on what the TPM itself has made.
_CONFINED = (
    TPMA_OBJECT.FIXEDTPM
    | TPMA_OBJECT.FIXEDPARENT
    | TPMA_OBJECT.SENSITIVEDATAORIGIN
    | TPMA_OBJECT.RESTRICTED
)


class EvidenceError(Exception):
    """The evidence proves nothing. The message says why, in a sentence."""


class StaleEvidenceError(EvidenceError):
    """It is not about this boot, so it says nothing against the node either."""


def fingerprint(endorsement_key: bytes) -> str:
    with _parsing("endorsement key"):
        return hashlib.sha256(_key(endorsement_key, TPMA_OBJECT.DECRYPT).to_der()).hexdigest()


def seal_nonce(endorsement_key: bytes, attestation_key: bytes, nonce: bytes) -> tuple[bytes, bytes]:
    """A credential and its secret, from which only a TPM that holds both keys gets the nonce."""
    with _parsing("attestation key"):
        name = _key(attestation_key, TPMA_OBJECT.SIGN_ENCRYPT).get_name()
        credential, secret = make_credential(
            _key(endorsement_key, TPMA_OBJECT.DECRYPT), nonce, name
        )
    return bytes(credential), bytes(secret)


def verify(evidence: Evidence, attestation_key: bytes, server_key: bytes) -> None:
    """Raises unless the TPM has signed this nonce, this recipient, and the log's PCRs."""
    with _parsing("quote"):
        _check_signature(evidence, attestation_key)
        quote = _whole(TPMS_ATTEST, evidence.quote)
        # A restricted key signs other data too, but never any that begins so.
        if (quote.magic, quote.type) != (TPM2_GENERATED.VALUE, TPM2_ST.ATTEST_QUOTE):
            raise EvidenceError("What the TPM has signed is not a quote.")
        bound = _QUOTE_LABEL + bytes.fromhex(evidence.recipient) + server_key + evidence.nonce
        if bytes(quote.extraData) != hashlib.blake2s(bound).digest():
            raise StaleEvidenceError(
                "The quote was made for another nonce, key or AoE server, so it is replayed."
            )
        wanted = TPML_PCR_SELECTION.parse(f"sha256:{','.join(map(str, PCRS))}")
        if quote.attested.quote.pcrSelect.marshal() != wanted.marshal():
            raise EvidenceError("The quote is not of PCRs 0, 2 and 4 in the SHA-256 bank.")
        if bytes(quote.attested.quote.pcrDigest) != _replay(evidence):
            raise EvidenceError("The event log does not lead to the quoted PCRs.")
    with _parsing("recipient key"):
        # This fails for a point of low order, to which nothing can be wrapped in secret.
        recipient = X25519PublicKey.from_public_bytes(bytes.fromhex(evidence.recipient))
        X25519PrivateKey.generate().exchange(recipient)


def _check_signature(evidence: Evidence, attestation_key: bytes) -> None:
    signature = _whole(TPMT_SIGNATURE, evidence.signature)
    key = load_der_public_key(_key(attestation_key, TPMA_OBJECT.SIGN_ENCRYPT).to_der())
    if signature.sigAlg != TPM2_ALG.ECDSA or not isinstance(key, ec.EllipticCurvePublicKey):
        raise EvidenceError("The quote is not signed by ECDSA.")
    parts = signature.signature.ecdsa
    if parts.hash != TPM2_ALG.SHA256:
        raise EvidenceError("The quote's signature is not over SHA-256.")
    r, s = (int.from_bytes(bytes(part)) for part in (parts.signatureR, parts.signatureS))
    try:
        key.verify(encode_dss_signature(r, s), evidence.quote, ec.ECDSA(SHA256()))
    except InvalidSignature:
        raise EvidenceError("The quote is not signed by this node's TPM.") from None


def _replay(evidence: Evidence) -> bytes:
    values = dict.fromkeys(PCRS, bytes(32)) | {0: evidence.locality.to_bytes(32)}
    for event in evidence.events:
        values[event.pcr] = hashlib.sha256(values[event.pcr] + bytes.fromhex(event.digest)).digest()
    return hashlib.sha256(b"".join(values.values())).digest()


def _key(structure: bytes, usage: int) -> Any:
    key = _whole(TPM2B_PUBLIC, structure)
    telling = _CONFINED | TPMA_OBJECT.DECRYPT | TPMA_OBJECT.SIGN_ENCRYPT
    attributes, name_hash = key.publicArea.objectAttributes, key.publicArea.nameAlg
    if attributes & telling != _CONFINED | usage or name_hash != TPM2_ALG.SHA256:
        raise EvidenceError("A key is not a restricted one that stays in its TPM.")
    return key


def _whole(kind: Any, structure: bytes) -> Any:
    value, length = kind.unmarshal(structure)
    if length != len(structure):
        raise ValueError("there are bytes after its end")
    return value


@contextmanager
def _parsing(what: str) -> Iterator[None]:
    try:
        yield
    except (TSS2_Exception, UnsupportedAlgorithm, ValueError, TypeError, KeyError, AttributeError):
        raise EvidenceError(f"The {what} is malformed.") from None
