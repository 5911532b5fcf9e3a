"""What a mount may do with each attachment, and who may use the mount."""

from typing import Literal

from django.db.models import Prefetch, QuerySet

from falsework_control.accounts.callers import Caller
from falsework_control.branches.access import Person
from falsework_control.views.models import TRANSIENT, Attachment, AttachmentMode, Mount, View

Access = Literal["none", "read", "write"]


def attachments() -> QuerySet[Attachment]:
    """With their branches and heads, which one statement reads as they are at one instant."""
    rows = Attachment.objects.select_related("branch__project", "branch__head")
    return rows.defer("branch__head__conflicts")


def views() -> QuerySet[View]:
    rows = View.objects.select_related("project")
    return rows.prefetch_related(Prefetch("attachments", attachments()))


def mounts() -> QuerySet[Mount]:
    rows = Mount.objects.select_related("project", "view", "host", "mandate__user")
    attached = Prefetch("view__attachments", attachments())
    return rows.prefetch_related(attached, "mandate__user__memberships")


def maker(mount: Mount) -> Person | None:
    """Whose rights the mount has. Nobody's, once they are gone from its project."""
    person = mount.mandate.person if mount.mandate else None
    return person if person and (person.is_operator or mount.project_id in person.roles) else None


def through(attachment: Attachment, person: Person | None) -> Access:
    if person is None:
        return "none"
    if attachment.branch_id is None:
        return "write"
    rights = person.rights(attachment.branch) if attachment.branch else ""
    if "n" not in rights:
        return "none"
    writes_to_branch = attachment.mode == AttachmentMode.READ_WRITE and "w" in rights
    return "write" if writes_to_branch or attachment.mode in TRANSIENT else "read"


def is_makers(caller: Caller, mount: Mount) -> bool:
    """The key carries the mount's rights, so a lesser token of the same user must not get it."""
    person = maker(mount)
    if person is None or person.user.id != caller.user.id:
        return False
    if person.is_operator:
        return caller.is_operator
    return all(caller.may(role, project_id) for project_id, role in person.roles.items())
