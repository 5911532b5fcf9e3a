from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.routing import Router, policy
from falsework_control.branches import access as branch_access
from falsework_control.views import access, catalog, copies, flushing
from falsework_control.views.models import Attachment, Scratch, View
from falsework_control.views.schemas import ViewChange, ViewForkIn, ViewIn, ViewOut, ViewSnapshotIn

router = Router(tags=["views"])


@router.get("/views", response=list[ViewOut])
def list_views(request: Request, branch: str | None = None) -> QuerySet[View]:
    """With `branch`, only those that attach it."""
    rows = request.caller.visible(access.views())
    if branch:
        found = request.caller.refer(branch_access.branches(request.caller), branch, "branch")
        rows = rows.filter(id__in=Attachment.objects.filter(branch=found).values("view"))
    return rows.order_by("name")


@router.post("/views", response={201: ViewOut})
def create_view(request: Request, body: ViewIn) -> View:
    """Needs n on each branch."""
    return catalog.create(request.caller, body)


@router.get("/views/{view}", response=ViewOut)
def show_view(request: Request, view: str) -> View:
    return request.caller.find(access.views(), view)


@router.patch("/views/{view}", response=ViewOut)
def update_view(request: Request, view: str, body: ViewChange) -> View:
    """Its mounts follow. While another user has one, changing the attachments needs an admin."""
    return catalog.update(request.caller, request.caller.find(access.views(), view), body)


@router.delete("/views/{view}", response={204: None})
def delete_view(request: Request, view: str, with_branches: bool = False) -> None:
    """`with_branches` also deletes those that were made with it, and that no other view has."""
    found = request.caller.find(View, view)
    catalog.delete(request.caller, found, with_branches=with_branches)


@router.post("/views/{view}/flush", response={204: None})
@policy(atomic=False)
def flush_view(request: Request, view: str) -> None:
    """Answers once all that hosts have taken for its branches so far is in those branches."""
    found = request.caller.find(access.views(), view)
    scratches = Scratch.objects.filter(mount__view=found).values_list("id", flat=True)
    branches = [one.branch_id for one in found.attachments.all() if one.branch_id]
    flushing.flush([*branches, *scratches])


@router.post("/views/{view}/snapshot", response={201: ViewOut})
@policy(atomic=False)
def snapshot_view(request: Request, view: str, body: ViewSnapshotIn) -> View:
    """Flushes, then makes a view of snapshots of its versioned branches, all at one instant."""
    return copies.snapshot(request.caller, request.caller.refer(access.views(), view), body)


@router.post("/views/{view}/fork", response={201: ViewOut})
@policy(atomic=False)
def fork_view(request: Request, view: str, body: ViewForkIn) -> View:
    """Makes a view of forks of its private branches and snapshots, and of its shared branches."""
    return copies.fork(request.caller, request.caller.refer(access.views(), view), body)
