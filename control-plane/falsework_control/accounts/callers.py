"""The one place that decides what a caller sees and may change."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet
from django.http import HttpRequest

from falsework_control.accounts.models import DEFAULT_PROJECT, Project, Session, Token, User
from falsework_control.accounts.roles import Role
from falsework_control.frame.problems import Conflict, Forbidden, Invalid, NotFound
from falsework_control.frame.records import Record, parse_id

R = TypeVar("R", bound=Record)

actor: ContextVar[str] = ContextVar("actor", default="")
"""The name of the user whose request is being served; empty in a reconciler."""


@dataclass
class Caller:
    user: User
    credential: Token | Session
    is_operator: bool
    roles: Mapping[UUID, Role]
    chosen_project: Project | None = None
    """From the `project` parameter, which every route takes."""
    route_role: Role = Role.VIEWER
    writing: bool = False
    target: tuple[UUID, str] | None = None
    """For the audit log: the id and name of what `find` found first."""
    touched_project_id: UUID | None = None

    @property
    def token_project_id(self) -> UUID | None:
        return self.credential.project_id if isinstance(self.credential, Token) else None

    def role_in(self, project_id: UUID | None) -> Role | None:
        if self.is_operator:
            return Role.OPERATOR
        return self.roles.get(project_id) if project_id else None

    def may(self, role: Role, project_id: UUID | None) -> bool:
        held = self.role_in(project_id)
        return held is not None and held.covers(role)

    def require(self, role: Role, project_id: UUID | None = None) -> None:
        """A 403 unless the caller has the role there. What no project owns is the operators'."""
        if self.may(role, project_id):
            return
        if role is Role.OPERATOR or project_id is None:
            raise Forbidden("Only an operator may do this.")
        raise Forbidden(f"This needs the {role} role in the project.")

    def admit(self, role: Role, *, writing: bool) -> None:
        """The check at a route's door: the caller has its role in some project."""
        self.route_role, self.writing = role, writing
        if role is not Role.VIEWER and not any(held.covers(role) for held in self.roles.values()):
            self.require(role, next(iter(self.roles), None))

    def visible(self, source: type[R] | QuerySet[R]) -> QuerySet[R]:
        """The rows that the caller may see, within the chosen project if there is one."""
        rows = source if isinstance(source, QuerySet) else source._default_manager.all()
        chosen = None if rows.model is Project else self.chosen_project
        # A read that asks for more than a viewer shows only the projects that grant it.
        least = Role.VIEWER if self.writing else self.route_role
        projects = [one for one in ([chosen.id] if chosen else self.roles) if self.may(least, one)]
        condition = rows.model.visible_to(projects)
        if self.is_operator and (condition is None or chosen is None):
            return rows
        return rows.none() if condition is None else rows.filter(condition)

    def refer(self, source: type[R] | QuerySet[R], reference: str, field: str | None = None) -> R:
        """Something that the caller only needs to see, by name or id; else a 404."""
        rows = self.visible(source)
        noun = rows.model._meta.verbose_name
        if found_id := parse_id(reference):
            matches = list(rows.filter(id=found_id))
        else:
            matches = list(rows.filter(name=reference)) if hasattr(rows.model, "name") else []
        if not matches:
            raise NotFound(f"There is no {noun} {reference!r}.", field=field)
        if len(matches) > 1 and (home := self._home()):
            matches = [row for row in matches if owner_of(row) == home.id] or matches
        if len(matches) > 1:
            raise Conflict(
                f"More than one {noun} is named {reference!r}; give its id or its project.",
                code="ambiguous-name",
                field=field,
            )
        return matches[0]

    def find(self, source: type[R] | QuerySet[R], reference: str, *, by_acl: bool = False) -> R:
        """What the route acts on.

        A write needs the route's role in the project that owns it, and gets it locked and fresh.
        With `by_acl`, the resource has rights of its own, which the route checks instead.
        """
        found = self.refer(source, reference)
        if self.target is None:
            self.target, self.touched_project_id = (found.id, str(found)[:255]), owner_of(found)
        if not self.writing:
            return found
        if not by_acl:
            self.require(self.route_role, owner_of(found))
        if not (self.chosen_project or parse_id(reference) or isinstance(found, Project | Token)):
            self._require_at_home(found)
        if connection.in_atomic_block:
            row = type(found)._base_manager.filter(id=found.id)
            list(row.select_for_update(no_key=True).values_list("id"))
            found = self.refer(source, str(found.id))
        return found

    def project(self) -> Project:
        """Where to create things. The caller must have the route's role there."""
        home = self._home()
        if home is None:
            raise Invalid("Say which project this is for.", code="no-project", field="project")
        self.require(self.route_role, home.id)
        self.touched_project_id = home.id
        return home

    def _require_at_home(self, found: Record) -> None:
        """A name that is mistyped, or already gone, must not fall through to another project."""
        owner = owner_of(found)
        if owner is None or ((home := self._home()) and home.id == owner):
            return
        raise Conflict(
            f"The {found._meta.verbose_name} {found} is in project "
            f"{Project.objects.get(id=owner)}. To change it, give its id or --project.",
            code="other-project",
        )

    def _home(self) -> Project | None:
        if self.chosen_project:
            return self.chosen_project
        if self.is_operator:
            return Project.default()
        own = Project.objects.filter(id__in=self.roles)
        return (own if len(self.roles) == 1 else own.filter(name=DEFAULT_PROJECT)).first()


def owner_of(record: Record) -> UUID | None:
    """The id of the project that a record belongs to."""
    return record.id if isinstance(record, Project) else getattr(record, "project_id", None)


class Request(HttpRequest):
    """The type of a route's first parameter."""

    caller: Caller
