"""The control plane's half of an attestation: a challenge, and the verdict on its answer."""

import base64
import hashlib
import re
import secrets

from django.conf import settings
from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.nodes import documents
from falsework_control.nodes.exports import Orders, Verdict
from falsework_control.nodes.models import Export, Trust
from falsework_control.trust import quotes, standing
from falsework_control.trust.models import Tpm

CHALLENGE_SECONDS = 300
NO_TPM = "The node has no TPM 2.0."
# With HTTP boot, the path of the VMM holds the node's token.
_TOKEN = re.compile(r"token=[0-9a-f]*")


def attest(export: Export, step: documents.Attestation | None) -> Verdict | Orders:
    node = export.node
    if step is None and not Tpm.objects.filter(node=node).exclude(endorsement_key="").exists():
        return Verdict(refusal=NO_TPM)
    tpm = standing.tpm_of(node)
    try:
        match step:
            case documents.TpmIdentity():
                return _challenge(export, tpm, step)
            case documents.Evidence():
                return _judge(export, tpm, step)
            case documents.TpmFailure():
                raise quotes.EvidenceError(f"It gave no evidence: {step.message.rstrip('.')}.")
            case _:
                raise quotes.EvidenceError("The node's enrolled TPM is missing.")
    except quotes.StaleEvidenceError as error:
        # An honest node does this too, when an answer is lost. It asks again from the start.
        if tpm.last_refusal != str(error):
            tpm.update(last_refusal=str(error))
            timeline.record(node, "evidence-refused", str(error))
        return {"verb": "wait", "reason": str(error)}
    except quotes.EvidenceError as error:
        tpm.update(events=None, unapproved=[], challenge=None)
        standing.record(node, Trust.UNTRUSTED, str(error), attested_at=timezone.now())
        return Verdict(refusal=str(error))


def _challenge(export: Export, tpm: Tpm, identity: documents.TpmIdentity) -> Orders:
    presented = quotes.fingerprint(identity.endorsement_key)
    if presented != tpm.presented_key:
        tpm.update(presented_key=presented, events=None, unapproved=[])
    if tpm.endorsement_key not in ("", presented) or standing.is_taken(presented, export.node):
        raise quotes.EvidenceError(standing.ANOTHER_TPM)
    nonce = secrets.token_bytes(32)
    credential, secret = quotes.seal_nonce(
        identity.endorsement_key, identity.attestation_key, nonce
    )
    challenge = {
        "nonce": _nonce_name(export, nonce),
        "attestation_key": identity.attestation_key.hex(),
        "expires": timezone.now().timestamp() + CHALLENGE_SECONDS,
    }
    tpm.update(challenge=challenge)
    credential_text, secret_text = (base64.b64encode(it).decode() for it in (credential, secret))
    return {"verb": "attest", "credential": credential_text, "secret": secret_text}


def _judge(export: Export, tpm: Tpm, evidence: documents.Evidence) -> Verdict:
    node, challenge, now = export.node, tpm.challenge, timezone.now()
    tpm.update(challenge=None)
    is_open = challenge and now.timestamp() < challenge["expires"]
    if not is_open or challenge["nonce"] != _nonce_name(export, evidence.nonce):
        raise quotes.StaleEvidenceError("The quote answers no open challenge, so it is replayed.")
    server_key = bytes.fromhex(settings.AOE_PUBLIC_KEY)
    quotes.verify(evidence, bytes.fromhex(challenge["attestation_key"]), server_key)

    events = [
        event.model_dump() | {"description": _TOKEN.sub("token=...", event.description)}
        for event in evidence.events
    ]
    tpm.update(events=events, clears_memory=evidence.clears_memory, last_refusal="")
    # Only an export's first boot is surely ours: later, root on the node can have read the token.
    if settings.TRUST_FIRST_USE and export.contacted_at is None and not tpm.has_baseline:
        standing.accept_first_use(node, tpm)
    refusal = standing.review(node, tpm, attested_at=now)
    return Verdict(None if refusal else bytes.fromhex(evidence.recipient), refusal)


def _nonce_name(export: Export, nonce: bytes) -> str:
    """Whoever reads the database must not learn the nonce."""
    return hashlib.sha256(export.id.bytes + nonce).hexdigest()
