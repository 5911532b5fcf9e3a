"""Making, changing and deleting views."""

from collections.abc import Sequence

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.roles import Role
from falsework_control.branches import access as branch_access
from falsework_control.branches import catalog as branch_catalog
from falsework_control.branches.models import Branch
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict, Forbidden
from falsework_control.frame.records import parse_id
from falsework_control.views import access
from falsework_control.views.models import Attachment, View
from falsework_control.views.quotas import VIEWS
from falsework_control.views.schemas import ViewAttachmentIn, ViewChange, ViewIn


def create(caller: Caller, wish: ViewIn) -> View:
    view = View(project=caller.project(), name=wish.name, description=wish.description)
    return add(view, _resolved(caller, wish.attachments), "It was created.")


def add(view: View, attachments: Sequence[Attachment], message: str) -> View:
    VIEWS.claim(view.project)
    view.save()
    _attach(view, attachments)
    record(view, "created", message)
    return access.views().get(id=view.id)


def update(caller: Caller, view: View, wish: ViewChange) -> View:
    if wish.attachments is not None:
        before = list(view.attachments.all())
        after = _resolved(caller, wish.attachments, before)
        if list(map(_terms, after)) != list(map(_terms, before)):
            _require_changeable(caller, view)
            view.attachments.all().delete()
            _attach(view, after)
            view.mounts.update(served=False, hoarded=False)
    view.update(**{name: value for name, value in wish.changes().items() if name != "attachments"})
    record(view, "updated", "It was updated.")
    return access.views().get(id=view.id)


def _terms(attachment: Attachment) -> tuple[object, ...]:
    return attachment.at, attachment.branch_id, attachment.path, attachment.mode


def _require_changeable(caller: Caller, view: View) -> None:
    if view.is_snapshot:
        raise Conflict(f"{view} is a snapshot, which never changes. Fork it.", code="read-only")
    # What is attached is served with the rights of whoever mounted it.
    foreign = view.mounts.exclude(mandate__user=caller.user).first()
    if foreign and not caller.may(Role.ADMIN, view.project_id):
        raise Forbidden(f"{foreign} is another user's mount of {view}, so this needs an admin.")


def _resolved(
    caller: Caller, wishes: Sequence[ViewAttachmentIn], before: Sequence[Attachment] = ()
) -> list[Attachment]:
    """A branch that was attached `before` may stay by its id, though it is hidden or gone."""
    kept = {one.branch_id for one in before}
    attachments = []
    for index, wish in enumerate(wishes):
        branch_id = parse_id(wish.branch or "")
        if wish.branch and not (branch_id and branch_id in kept):
            field = f"attachments.{index}.branch"
            branch = caller.refer(branch_access.branches(caller), wish.branch, field)
            branch_access.Person.of(caller).require(branch, "n")
            branch_id = branch.id
        attachments.append(Attachment(branch_id=branch_id, **wish.model_dump(exclude={"branch"})))
    return attachments


def _attach(view: View, attachments: Sequence[Attachment]) -> None:
    for attachment in attachments:
        attachment.view = view
    Attachment.objects.bulk_create(attachments)


def delete(caller: Caller, view: View, *, with_branches: bool) -> None:
    record(view, "deleted", "It was deleted.")
    view.delete()
    if with_branches:
        attached = Attachment.objects.filter(branch__in=view.made_branch_ids).values("branch")
        unused = Branch.objects.filter(id__in=view.made_branch_ids).exclude(id__in=attached)
        # All are locked before any family is, as a host's sync does it.
        for branch in list(unused.order_by("id").select_for_update(no_key=True)):
            branch_access.Person.of(caller).require(branch, "c")
            branch_catalog.delete(branch)
