"""What a person may do with a branch: what its ACL grants, as far as their roles reach."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from django.db import connection
from django.db.models import Q, QuerySet

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import User
from falsework_control.accounts.roles import Role
from falsework_control.branches import principals
from falsework_control.branches.models import Branch, BranchKind, VersionAcl, lock_family
from falsework_control.branches.principals import EVERYONE
from falsework_control.branches.trees import Actor
from falsework_control.frame.problems import Conflict, Forbidden
from falsework_control.images import collection

RIGHTS = {
    "n": "read its newest version",
    "w": "write to it",
    "o": "read its old versions",
    "c": "change its ACL and its settings",
}
_READING = frozenset("no")


@dataclass(frozen=True)
class Person:
    """A caller without the request, which an import outlasts."""

    user: User
    is_operator: bool
    roles: Mapping[UUID, Role]

    @classmethod
    def of(cls, caller: Caller) -> "Person":
        return cls(caller.user, caller.is_operator, caller.roles)

    @classmethod
    def recalled(
        cls, user: User | None, as_operator: bool, roles: Mapping[str, str]
    ) -> "Person | None":
        """With the roles that a request had, as far as its user has them still."""
        if user is None or user.disabled:
            return None
        now = {membership.project_id: membership.role for membership in user.memberships.all()}
        then = {UUID(project): Role(role) for project, role in roles.items()}
        held = {
            project: min(role, Role(now.get(project, role)), key=lambda one: one.rank)
            for project, role in then.items()
            if project in now or user.operator
        }
        return cls(user, as_operator and user.operator, held)

    @property
    def stored_roles(self) -> dict[str, str]:
        return {str(project_id): role for project_id, role in self.roles.items()}

    @property
    def principal(self) -> str:
        return principals.of_user(self.user.id)

    @property
    def principals(self) -> list[str]:
        return [self.principal, *map(principals.of_project, self.roles), EVERYONE]

    def rights(self, branch: Branch, least: Role = Role.VIEWER) -> str:
        """Only what is held through a role of at least `least` counts."""
        held = set(RIGHTS) if self.is_operator else set()
        for project_id, role in self.roles.items():
            if role.covers(least):
                granted = self._granted(branch, project_id, role)
                held |= granted if role.covers(Role.MEMBER) else granted & _READING
        if branch.kind == BranchKind.SNAPSHOT:
            held.discard("w")
        return "".join(right for right in RIGHTS if right in held)

    def _granted(self, branch: Branch, project_id: UUID, role: Role) -> set[str]:
        """One is a user or an owner only in the branch's project, so leaving it ends both."""
        granted = branch.acl.get(principals.of_project(project_id), "")
        granted += branch.acl.get(EVERYONE, "")
        if project_id == branch.project_id:
            granted += branch.acl.get(self.principal, "")
            if branch.owner_id == self.user.id or role.covers(Role.ADMIN):
                granted += "c"
        return set(granted)

    def require(self, branch: Branch, needed: str) -> None:
        if "w" in needed and branch.kind == BranchKind.SNAPSHOT:
            raise Conflict(f"{branch} is a snapshot, which never changes.", code="read-only")
        held = self.rights(branch)
        for right in needed:
            if right not in held:
                raise Forbidden(f"You lack the right {right} on {branch}, to {RIGHTS[right]}.")

    def actor(self, *branches: Branch) -> Actor:
        """This person to the store, with the versions of files here that they may not read."""
        acls = VersionAcl.objects.filter(family__in={branch.family_id for branch in branches})
        closed = acls.none() if self.is_operator else acls.exclude(readers__overlap=self.principals)
        return Actor(
            id=self.principal,
            principals=sorted(self.principals),
            revoked=sorted(closed.values_list("file_version", flat=True)),
            unrestricted=self.is_operator,
        )


def branches(caller: Caller) -> QuerySet[Branch]:
    """Those on which the caller has any right."""
    rows = Branch.objects.select_related("project", "owner", "head", "source")
    rows = caller.visible(rows.defer("head__conflicts"))
    if caller.is_operator:
        return rows
    if not caller.roles:
        return rows.none()
    user, *groups = Person.of(caller).principals
    governed = [one for one in caller.roles if caller.may(Role.ADMIN, one)]
    worked_in = [one for one in caller.roles if caller.may(Role.MEMBER, one)]
    return rows.filter(
        Q(acl__has_any_keys=groups)
        | Q(project__in=caller.roles, acl__has_key=user)
        | Q(project__in=worked_in, owner=caller.user)
        | Q(project__in=governed)
    )


def find(caller: Caller, reference: str, needed: str = "n") -> Branch:
    """The branch that a route acts on. A write gets it locked, so writers take turns."""
    if caller.writing and connection.in_atomic_block:
        collection.hold_off()
    branch = caller.find(branches(caller), reference, by_acl=True)
    Person.of(caller).require(branch, needed)
    return branch


def refer(caller: Caller, reference: str, field: str | None = None) -> Branch:
    """A branch that is only read from. For a write, its versions stay until the commit."""
    branch = caller.refer(branches(caller), reference, field)
    if caller.writing:
        collection.hold_off()
        lock_family(branch.family_id, shared=True)
        branch = caller.refer(branches(caller), str(branch.id), field)
    Person.of(caller).require(branch, "n")
    return branch
