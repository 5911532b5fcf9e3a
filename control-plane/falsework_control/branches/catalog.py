"""Making and deleting branches."""

import secrets
from uuid import UUID

from falsework_control.accounts import usage
from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project
from falsework_control.branches import acls, changes, history, principals, retention, trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import (
    Branch,
    BranchOperation,
    BranchVersion,
    Family,
    Link,
    lock_family,
)
from falsework_control.branches.quotas import BRANCH_BYTES, BRANCHES
from falsework_control.branches.schemas import BranchForkIn, BranchIn, pairs
from falsework_control.events.timeline import record
from falsework_control.frame.reconcilers import nudge
from falsework_control.frame.records import parse_id
from falsework_control.frame.schemas import NAME_LENGTH
from falsework_control.images import collection, store


def create(caller: Caller, wish: BranchIn) -> Branch:
    project = caller.project()
    collection.hold_off()
    empty = trees.empty(Person.of(caller).actor())
    first = BranchVersion(
        family=Family.objects.create(),
        number=1,
        created_at=changes.moment_after(None),
        operation=BranchOperation.CREATE,
        **empty.model_dump(),
    )
    branch = _add(caller, project, wish, first, for_project=True)
    record(branch, "created", "It was created.")
    return branch


def fork(caller: Caller, source: Branch, wish: BranchForkIn) -> Branch:
    """Adds one version, whatever the size of the tree and the length of its history."""
    project = caller.project()
    history.require_history(source)
    origin = history.version(Person.of(caller), source, wish.at)
    first = continuing(origin)
    # Unless it is asked to, a fork shows the project nothing that the source hides from it.
    holder = source if origin.branch_id == source.id else Branch.objects.get(id=origin.branch_id)
    groups = (principals.of_project(project.id), principals.EVERYONE)
    granted = "".join(holder.acl.get(group, "") for group in groups)
    is_open = ("n" if origin.id == holder.head_id else "o") in granted
    branch = _add(caller, project, wish, first, for_project=is_open, source=holder)
    Link.add(origin, first)
    record(branch, "created", f"It was made from version {origin.number} of another branch.")
    return branch


def continuing(origin: BranchVersion) -> BranchVersion:
    """The first version of a fork, not yet saved."""
    return BranchVersion(
        family_id=origin.family_id,
        number=origin.number + 1,
        created_at=changes.moment_after(origin),
        operation=BranchOperation.FORK,
        parents=[changes.reference(origin)],
        root=origin.root,
        files=origin.files,
        size_bytes=origin.size_bytes,
    )


def free_name(project_id: UUID, stem: str, ending: str = "") -> str:
    """A name for a branch that nobody has named: this one, as far as it fits and is not taken."""
    name = stem[: NAME_LENGTH - len(ending)] + ending
    if parse_id(name) or Branch.objects.filter(project=project_id, name=name).exists():
        return free_name(project_id, stem, f"{ending}-{secrets.token_hex(3)}")
    return name


def _add(
    caller: Caller,
    project: Project,
    wish: BranchIn | BranchForkIn,
    first: BranchVersion,
    *,
    for_project: bool,
    source: Branch | None = None,
) -> Branch:
    if wish.acl is None:
        acl = acls.first(Person.of(caller), project, wish.kind, for_project=for_project)
    else:
        acl = acls.for_branch(caller, project, pairs(wish.acl), {})
    BRANCHES.claim(project)
    if first.size_bytes:
        BRANCH_BYTES.claim(project, first.size_bytes)
    branch = Branch(
        project=project,
        family_id=first.family_id,
        owner=caller.user,
        acl=acl,
        source=source,
        source_version=first.number - 1 if source else None,
        **wish.model_dump(include={"name", "description", "kind"}),
        **wish.retention.model_dump(),
    )
    return begin(branch, first, caller.user.name)


def begin(branch: Branch, first: BranchVersion, author: str) -> Branch:
    """Saves a new branch with its first version, whatever the quota says."""
    first.branch_id, first.author = branch.id, author
    first.charged_bytes = first.size_bytes
    first.save()
    branch.head = first
    branch.save()
    nudge(branch, after=changes.TIDYING_SECONDS)
    return branch


def delete(branch: Branch) -> None:
    """Its forks keep their files, and lose the part of their history that was this branch's."""
    lock_family(branch.family_id)
    record(branch, "deleted", "It was deleted.")
    usage.stop(branch)
    for job in branch.imports.filter(in_store=True):
        store.drop(job.id)
    branch.delete()
    retention.drop_orphans(branch.family_id)
