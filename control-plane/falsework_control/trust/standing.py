"""Keeps a node's trust in step with its evidence, its enrolled TPM and the approvals.

Every function needs the node's lock, which also guards its TPM's row.
"""

from typing import Any

from falsework_control.events import timeline
from falsework_control.frame.problems import Conflict
from falsework_control.nodes.documents import Measurement
from falsework_control.nodes.models import Node, Trust
from falsework_control.trust import binary, policy
from falsework_control.trust.models import Approval, Tpm

ANOTHER_TPM = "The TPM is not the one that is enrolled for this node."
NOT_ENROLLED = "The node's TPM is not enrolled yet."


def tpm_of(node: Node) -> Tpm:
    return Tpm.objects.get_or_create(node=node)[0]


def review(node: Node, tpm: Tpm, **columns: Any) -> str:
    """Judges the last evidence by today's approvals. Returns why it is not trusted, or nothing."""
    reason, unapproved = _judge(node, tpm)
    if tpm.endorsement_key != tpm.presented_key:
        reason = ANOTHER_TPM if tpm.endorsement_key else NOT_ENROLLED
    tpm.update(unapproved=[event.model_dump() for event in unapproved])
    record(node, Trust.UNTRUSTED if reason else Trust.TRUSTED, reason, **columns)
    return reason


def record(node: Node, trust: Trust, reason: str = "", **columns: Any) -> None:
    if (node.trust, node.trust_reason) != (trust, reason):
        timeline.record(node, f"trust-{trust}", reason or f"Its trust is now {trust}.")
    node.update(trust=trust, trust_reason=reason, **columns)


def is_taken(endorsement_key: str, node: Node) -> bool:
    return Tpm.objects.filter(endorsement_key=endorsement_key).exclude(node=node).exists()


def enrol(node: Node, tpm: Tpm, endorsement_key: str) -> None:
    if is_taken(endorsement_key, node):
        raise Conflict("That TPM is enrolled for another node.", field="endorsement_key")
    tpm.update(endorsement_key=endorsement_key)
    timeline.record(node, "tpm-enrolled", "Its TPM was enrolled.", endorsement_key=endorsement_key)


def accept_first_use(node: Node, tpm: Tpm) -> None:
    """Enrols the TPM that has just given evidence, and approves its firmware for this node."""
    reason, firmware = _judge(node, tpm)
    if reason and not firmware:
        return  # It did not boot our VMM.
    if is_taken(tpm.presented_key, node):
        return  # Another node has enrolled it since the challenge.
    if not tpm.endorsement_key:
        enrol(node, tpm, tpm.presented_key)
    tpm.update(has_baseline=True)
    if firmware:
        Approval.objects.create(
            node=node,
            measurements=[event.model_dump() for event in firmware],
            reason="It is what the node booted when it was first seen.",
        )


def forget(node: Node) -> None:
    """As if the node had never been seen. The approvals of its groups stay."""
    Tpm.objects.filter(node=node).delete()
    Approval.objects.filter(node=node).delete()
    record(node, Trust.UNKNOWN, attested_at=None)


def _judge(node: Node, tpm: Tpm) -> tuple[str, list[Measurement]]:
    binary.approve_installed()
    return policy.judge([Measurement(**event) for event in tpm.events], Approval.covering(node))
