"""Snapshots and forks of whole views (Pfaff, section 5.4.2)."""

from collections.abc import Iterable
from typing import Literal
from uuid import UUID

from django.db import transaction

from falsework_control.accounts.callers import Caller
from falsework_control.branches import catalog as branch_catalog
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch, BranchKind, lock_family
from falsework_control.branches.schemas import BranchForkIn
from falsework_control.frame.problems import Conflict, Forbidden
from falsework_control.images import collection
from falsework_control.views import access, catalog, flushing
from falsework_control.views.models import Attachment, View
from falsework_control.views.schemas import ViewForkIn, ViewSnapshotIn


def snapshot(caller: Caller, view: View, wish: ViewSnapshotIn) -> View:
    """Every versioned branch, as it is at one instant."""
    return _copy(caller, view, wish, "snapshot", keeps_shared=False)


def fork(caller: Caller, view: View, wish: ViewForkIn) -> View:
    """Private branches go on from where they were, and shared ones are up to date."""
    return _copy(caller, view, wish, "private", keeps_shared=not wish.frozen)


def _copy(
    caller: Caller,
    view: View,
    wish: ViewSnapshotIn,
    kind: Literal["snapshot", "private"],
    *,
    keeps_shared: bool,
) -> View:
    copy = View(project=caller.project(), name=wish.name, description=wish.description)
    copy.is_snapshot = kind == "snapshot"
    expected = _sources(caller, view.attachments.all(), keeps_shared=keeps_shared)
    flushing.flush(expected, force=wish.force)

    with transaction.atomic():
        collection.hold_off()
        for family_id in sorted({branch.family_id for branch in expected.values()}):
            lock_family(family_id, shared=True)
        attachments = list(access.attachments().filter(view=view))
        sources = _sources(caller, attachments, keeps_shared=keeps_shared)
        if sources.keys() != expected.keys():
            raise Conflict(f"{view} was changed meanwhile; try again.")
        made = {}
        for source in sources.values():
            stem = f"{copy.name}-{source.name.removeprefix(f'{view.name}-')}"
            name = branch_catalog.free_name(copy.project_id, stem)
            order = BranchForkIn(name=name, kind=kind, acl=None)
            made[source.id] = branch_catalog.fork(caller, source, order).id
        copy.made_branch_ids = list(made.values())
        copied = [_repointed(one, made, copy, keeps_shared=keeps_shared) for one in attachments]
        return catalog.add(copy, copied, f"It was made from the view {view}.")


def _shared_id(attachment: Attachment) -> UUID | None:
    is_shared = attachment.branch and attachment.branch.kind == BranchKind.SHARED
    return attachment.branch_id if is_shared else attachment.shared_branch_id


def _sources(
    caller: Caller, attachments: Iterable[Attachment], *, keeps_shared: bool
) -> dict[UUID, Branch]:
    """The branches to copy, each once however often it is attached."""
    sources = {}
    for attachment in attachments:
        if attachment.branch_id is None or (keeps_shared and _shared_id(attachment)):
            continue
        branch = attachment.branch
        if branch is None:
            raise Conflict(f"The branch at {attachment.at!r} was deleted.", code="branch-gone")
        if branch.kind != BranchKind.UNVERSIONED:
            if "n" not in Person.of(caller).rights(branch):
                raise Forbidden(f"You may not read the branch at {attachment.at!r}.")
            sources[branch.id] = branch
    return sources


def _repointed(
    attachment: Attachment, made: dict[UUID, UUID], copy: View, *, keeps_shared: bool
) -> Attachment:
    """It keeps its mode, even in a snapshot, so that a fork of that can be written to again."""
    branch_id, shared_id = attachment.branch_id, _shared_id(attachment)
    if keeps_shared and shared_id:
        branch_id = shared_id
    elif branch_id in made:
        branch_id = made[branch_id]
    return Attachment(
        at=attachment.at,
        path=attachment.path,
        mode=attachment.mode,
        branch_id=branch_id,
        shared_branch_id=shared_id if copy.is_snapshot else None,
    )
