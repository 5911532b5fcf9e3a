from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.events import timeline
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict
from falsework_control.nodes.models import Node, Trust
from falsework_control.trust import binary, standing
from falsework_control.trust.models import Approval, ApprovalKind, Tpm
from falsework_control.trust.schemas import ApprovalIn, ApprovalOut, EndorsementKeyIn, NodeTrustOut

router = Router(tags=["trust"], read=Role.OPERATOR, write=Role.OPERATOR)


@router.get("/nodes/{node}/trust", response=NodeTrustOut)
def show_node_trust(request: Request, node: str) -> NodeTrustOut:
    return _describe(request.caller.find(Node, node))


@router.put("/nodes/{node}/trust", response=NodeTrustOut)
def enrol_node_tpm(request: Request, node: str, body: EndorsementKeyIn) -> NodeTrustOut:
    """Says which TPM is the node's, before it is first seen or after its board was replaced."""
    found = request.caller.find(Node, node)
    tpm = standing.tpm_of(found)
    if tpm.endorsement_key != body.endorsement_key:
        standing.enrol(found, tpm, body.endorsement_key)
        if tpm.events is None:
            standing.record(found, Trust.UNKNOWN, attested_at=None)
        else:
            standing.review(found, tpm)
    return _describe(found)


@router.delete("/nodes/{node}/trust", response=NodeTrustOut)
def forget_node_tpm(request: Request, node: str) -> NodeTrustOut:
    """Forgets the node's TPM, its evidence, and what was approved for it alone."""
    found = request.caller.find(Node, node)
    standing.forget(found)
    return _describe(found)


@router.get("/approvals", response=list[ApprovalOut])
def list_approvals(
    request: Request, kind: ApprovalKind | None = None, node: str | None = None
) -> QuerySet[Approval]:
    """Newest first. `node` keeps those that cover it."""
    rows = Approval.covering(request.caller.refer(Node, node, "node")) if node else Approval
    rows = matching(request.caller.visible(rows), kind=kind)
    return rows.prefetch_related("node").order_by("-created_at")


@router.post("/approvals", response={201: ApprovalOut})
def create_approval(request: Request, body: ApprovalIn) -> Approval:
    """The group's evidence is judged again at once. A node that waits for its key then gets it."""
    approval = Approval.objects.create(
        node=request.caller.refer(Node, body.node, "node") if body.node else None,
        approved_by=request.caller.user.name,
        **body.model_dump(exclude={"all", "node"}, exclude_none=True),
    )
    timeline.record(approval, "created", "Measurements were approved.")
    _review(approval.nodes().exclude(trust="trusted"))
    return approval


@router.get("/approvals/{approval}", response=ApprovalOut)
def show_approval(request: Request, approval: str) -> Approval:
    return request.caller.find(Approval, approval)


@router.delete("/approvals/{approval}", response={204: None})
def delete_approval(request: Request, approval: str) -> None:
    """A node that runs is not stopped, but gets no key at its next boot if it relied on this."""
    found = request.caller.find(Approval, approval)
    if binary.is_for_installed(found):
        raise Conflict(
            "This approves the VMM in FALSEWORK_VMM_FILE, which nodes boot. Install another VMM "
            "first, and then withdraw it.",
            code="installed-vmm",
        )
    timeline.record(found, "deleted", "The approval was withdrawn.")
    found.delete()
    _review(found.nodes().filter(trust="trusted"))


def _review(nodes: QuerySet[Node]) -> None:
    """Locks in the order of ids, so that two approvals cannot deadlock."""
    for node in (
        nodes.defer("inventory", "bmc_password").order_by("id").select_for_update(no_key=True)
    ):
        if tpm := Tpm.objects.filter(node=node, events__isnull=False).first():
            standing.review(node, tpm)


def _describe(node: Node) -> NodeTrustOut:
    tpm = Tpm.objects.filter(node=node).first() or Tpm()
    return NodeTrustOut.model_validate(
        {
            "node": node.name,
            "trust": node.trust,
            "reason": node.trust_reason,
            "attested_at": node.attested_at,
            "endorsement_key": tpm.endorsement_key or None,
            "presented_key": tpm.presented_key or None,
            "clears_memory": tpm.clears_memory,
            "events": tpm.events or [],
            "unapproved": tpm.unapproved,
        }
    )
