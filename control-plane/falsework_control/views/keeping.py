"""Branches that keep what landing would lose. Each has the ACL of the one that it stands for."""

from uuid import UUID

from django.utils import timezone

from falsework_control.accounts.models import Project, User
from falsework_control.branches import catalog, changes, trees
from falsework_control.branches.models import (
    Branch,
    BranchKind,
    BranchOperation,
    BranchVersion,
    Family,
    Link,
    lock_family,
)
from falsework_control.events.timeline import record
from falsework_control.views.models import FileHost

LOST_AND_FOUND = "lost-and-found"


def before(branch: Branch, author: str) -> Branch:
    """A snapshot of what stands before the next version (Pfaff, section 5.3.4)."""
    lock_family(branch.family_id, shared=True)
    first = catalog.continuing(branch.head)
    kept = _beside(branch, f"-before-{first.number}", BranchKind.SNAPSHOT)
    _begin(kept, first, branch.head, author)
    record(kept, "created", f"It holds what {branch} had before a file host's writes.")
    return kept


def unmerged(original: Branch, base: str, tree: trees.Outcome, author: str, cause: str) -> None:
    """Where the base is still a version, it is the parent, so a merge brings just the work."""
    lock_family(original.family_id, shared=True)
    is_versioned = original.kind != BranchKind.UNVERSIONED
    versions = BranchVersion.objects.filter(branch_id=original.id, root=base)
    parent = versions.order_by("-number").first() if is_versioned else None
    first = BranchVersion(
        family_id=original.family_id,
        number=parent.number + 1 if parent else 1,
        created_at=changes.moment_after(parent),
        operation=BranchOperation.MOUNT,
        parents=[changes.reference(parent)] if parent else [],
        **tree.model_dump(),
    )
    kind = BranchKind.PRIVATE if is_versioned else BranchKind.UNVERSIONED
    kept = _beside(original, f"-unmerged-{timezone.now():%Y%m%d-%H%M%S}", kind)
    _begin(kept, first, parent, author)
    message = f"Writes to {original} were kept as {kept}, because {cause}."
    record(kept, "created", message)
    record(original, "writes-unmerged", message, branch=kept.name, branch_id=kept.id)


def deleted_branch(host: FileHost, branch_id: UUID) -> Branch:
    """As it was when it was deleted. Of a forgotten host's, nothing is known."""
    holding = host.holdings.filter(tree_id=branch_id, remains__isnull=False).first()
    if holding is None:
        project = Project.objects.get_or_create(name=LOST_AND_FOUND)[0]
        return Branch(id=branch_id, name=host.name, project=project, family=Family.objects.create())
    remains = dict(holding.remains or {})
    owner = User.objects.filter(id=remains.pop("owner_id")).first()
    places = {"project_id": holding.project_id, "family_id": holding.family_id}
    return Branch(id=branch_id, owner=owner, **places, **remains)


def _beside(original: Branch, ending: str, kind: BranchKind) -> Branch:
    return Branch(
        project_id=original.project_id,
        name=catalog.free_name(original.project_id, original.name, ending),
        kind=kind,
        family_id=original.family_id,
        owner_id=original.owner_id,
        acl=original.acl,
    )


def _begin(kept: Branch, first: BranchVersion, parent: BranchVersion | None, author: str) -> None:
    if parent:
        kept.source_id, kept.source_version = parent.branch_id, parent.number
    catalog.begin(kept, first, author)
    if parent:
        Link.add(parent, first)
