"""Setting the three kinds of ACL (Pfaff, section 5.3.3)."""

from django.db.models import Q, QuerySet

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project, User
from falsework_control.accounts.roles import Role
from falsework_control.branches import changes, principals, trees
from falsework_control.branches.access import Person
from falsework_control.branches.models import Branch, BranchKind, VersionAcl
from falsework_control.branches.principals import EVERYONE, Acl
from falsework_control.events.timeline import record
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict, Forbidden, Invalid

Entries = list[tuple[str, str]]

MOST_VERSION_ACLS = 50_000
"""In a family. The store takes twice that, for a diff between two."""
MOST_VERSION_ACLS_EACH = 10_000
"""Of one creator, so that the owner of a fork cannot use them all up."""

_OPEN = {EVERYONE: "r"}
_FOR_THE_PROJECT: dict[str, str] = {
    BranchKind.SHARED: "nwo",
    BranchKind.PRIVATE: "no",
    BranchKind.SNAPSHOT: "no",
}


def first(person: Person, project: Project, kind: str, *, for_project: bool = True) -> Acl:
    """What a new branch of that kind grants."""
    acl = {person.principal: "no" if kind == BranchKind.SNAPSHOT else "nwo"}
    if for_project and kind in _FOR_THE_PROJECT:
        acl[principals.of_project(project.id)] = _FOR_THE_PROJECT[kind]
    return acl


def for_branch(caller: Caller, project: Project, entries: Entries, before: Acl) -> Acl:
    """Granting more beyond the project takes the role that sharing an image does."""
    acl = principals.parse(entries, before)
    added = {name: set(rights) - set(before.get(name, "")) for name, rights in acl.items()}
    added = {name: rights for name, rights in added.items() if rights}
    for principal, rights in added.items():
        if principal.startswith("user:") or principal == principals.of_project(project.id):
            continue
        if "c" in rights:
            raise Invalid("Only the branch's project and its users may hold c.", field="acl")
        caller.require(Role.OPERATOR if principal == EVERYONE else Role.ADMIN, project.id)
    users = User.objects.filter(id__in=principals.ids("user", added))
    if stranger := users.exclude(Q(memberships__project=project) | Q(operator=True)).first():
        raise Invalid(
            f"{stranger} is not a member of {project}; name their project instead.", field="acl"
        )
    return acl


def set_for_branch(caller: Caller, branch: Branch, entries: Entries) -> None:
    acl = for_branch(caller, branch.project, entries, branch.acl)
    if acl != branch.acl:
        branch.update(acl=acl)
        record(branch, "acl-changed", "Its ACL was changed.", acl=principals.shown(acl))


def of_file(entry: trees.Json) -> Acl | None:
    own = entry["acl"]
    return None if own is None else {one["principal"]: one["rights"] for one in own}


def set_for_file(person: Person, branch: Branch, path: str, entries: Entries | None) -> Acl | None:
    head = branch.head
    before = of_file(trees.stat(person.actor(branch), head.root, path))
    acl = None if entries is None else principals.parse(entries, before or ())
    if acl != before:
        pairs = sorted((acl or {}).items())
        listed = None if acl is None else [{"principal": p, "rights": r} for p, r in pairs]
        version = changes.edit(person, branch, [{"op": "acl", "path": path, "acl": listed}])
        record(branch, "file-acl-changed", "A file's ACL was changed.", version=version.number)
    return acl


def _row(branch: Branch, entry: trees.Json) -> QuerySet[VersionAcl]:
    return VersionAcl.objects.filter(family=branch.family_id, file_version=entry["version"])


def of_version(branch: Branch, entry: trees.Json) -> Acl:
    row = _row(branch, entry).first()
    if row is None:
        return dict(_OPEN)
    return {
        principal: "r" * (principal in row.readers) + "c" * (principal in row.changers)
        for principal in (*row.readers, *row.changers)
    }


def set_for_version(person: Person, branch: Branch, entry: trees.Json, entries: Entries) -> None:
    lock_until_commit(f"version ACLs {branch.family_id}")
    before = of_version(branch, entry)
    holders = {entry["creator"], *(name for name, rights in before.items() if "c" in rights)}
    if not (person.is_operator or holders.intersection(person.principals)):
        raise Forbidden("Only its creator, and those who hold c on it, may change a version's ACL.")
    if "n" not in person.rights(branch, Role.MEMBER):
        raise Forbidden("This needs the member role in the project.")
    acl = principals.parse(entries, before)
    if acl == before:
        return
    _row(branch, entry).delete()
    if acl != _OPEN:
        _require_room(branch, entry["creator"])
        VersionAcl.objects.create(
            family_id=branch.family_id,
            file_version=entry["version"],
            creator=entry["creator"],
            readers=[principal for principal, rights in acl.items() if "r" in rights],
            changers=[principal for principal, rights in acl.items() if "c" in rights],
        )
    message = "The ACL of a file's version was changed."
    record(branch, "version-acl-changed", message, file_version=entry["version"])


def _require_room(branch: Branch, creator: str) -> None:
    rows = VersionAcl.objects.filter(family=branch.family_id)
    own = rows.filter(creator=creator)
    if rows.count() >= MOST_VERSION_ACLS or own.count() >= MOST_VERSION_ACLS_EACH:
        raise Conflict(
            f"A branch and its forks may have {MOST_VERSION_ACLS} version ACLs, and "
            f"{MOST_VERSION_ACLS_EACH} for one creator. Take away the right o instead.",
            code="too-many-acls",
        )
