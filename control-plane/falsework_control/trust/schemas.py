from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, StrictBool, model_validator

from falsework_control.frame.schemas import Description, In, Out, Reference
from falsework_control.nodes.documents import Digest, Measurement
from falsework_control.nodes.models import Trust
from falsework_control.trust.models import Approval, ApprovalKind

Label = Annotated[str, Field(min_length=1, max_length=63)]


class NodeTrustOut(BaseModel):
    node: str
    trust: Trust
    reason: str = Field(description="Why it is untrusted.")
    attested_at: datetime | None = Field(description="The time of the evidence.")
    endorsement_key: str | None = Field(description="The SHA-256 of the enrolled TPM's key.")
    presented_key: str | None = Field(description="That of the TPM which the node last showed.")
    clears_memory: bool | None = Field(description="Whether firmware offers that after a reset.")
    events: list[Measurement] = Field(description="The log that the last quote has vouched for.")
    unapproved: list[Measurement] = Field(description="Its firmware that no approval covers.")


class EndorsementKeyIn(In):
    endorsement_key: Digest = Field(description="The SHA-256 of its SubjectPublicKeyInfo.")


class ApprovalIn(In):
    """The group is the nodes that meet every condition given, now or later."""

    measurements: list[Measurement] = Field(min_length=1, max_length=256)
    kind: ApprovalKind = Field(
        ApprovalKind.FIRMWARE, description="A `vmm` is a binary that may be given keys."
    )
    all: StrictBool = Field(False, description="Needed to approve with no condition.")
    node: Reference | None = None
    zone: Label | None = None
    rack: Label | None = None
    tag: Label | None = None
    reason: Description = ""

    @model_validator(mode="after")
    def _names_a_group(self) -> Self:
        if not (self.all or self.node or self.zone or self.rack or self.tag):
            raise ValueError("Give a node, a zone, a rack or a tag, or say all")
        return self


class ApprovalOut(Out):
    kind: ApprovalKind
    measurements: list[Measurement]
    node: str | None
    zone: str
    rack: str
    tag: str
    reason: str
    approved_by: str = Field(description="Empty if the control plane made it by itself.")

    @staticmethod
    def resolve_node(approval: Approval) -> str | None:
        return approval.node.name if approval.node else None
