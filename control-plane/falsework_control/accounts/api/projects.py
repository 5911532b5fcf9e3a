from typing import Any

from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import DEFAULT_PROJECT, Membership, Project, User
from falsework_control.accounts.quotas import QUOTAS
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.accounts.schemas import (
    MemberIn,
    MemberOut,
    ProjectChange,
    ProjectIn,
    ProjectOut,
    QuotasChange,
    QuotasOut,
)
from falsework_control.accounts.signals import changed
from falsework_control.frame.problems import Conflict, Invalid, NotFound

router = Router(tags=["projects"], write=Role.ADMIN)


@router.get("/projects", response=list[ProjectOut])
def list_projects(request: Request) -> QuerySet[Project]:
    return request.caller.visible(Project)


@router.post("/projects", response={201: ProjectOut})
@policy(role=Role.OPERATOR)
def create_project(request: Request, body: ProjectIn) -> Project:
    project = Project.objects.create(**body.model_dump())
    changed.send(project, verb="created", message="Created.")
    return project


@router.get("/projects/{project}", response=ProjectOut)
def show_project(request: Request, project: str) -> Project:
    return request.caller.find(Project, project)


@router.patch("/projects/{project}", response=ProjectOut)
def update_project(request: Request, project: str, body: ProjectChange) -> Project:
    found = request.caller.find(Project, project)
    found.update(**body.changes())
    changed.send(found, verb="updated", message="Updated.")
    return found


@router.delete("/projects/{project}", response={204: None})
@policy(role=Role.OPERATOR)
def delete_project(request: Request, project: str) -> None:
    """Its members, tokens and webhooks go with it. Anything else must be deleted first."""
    found = request.caller.find(Project, project)
    if found.name == DEFAULT_PROJECT:
        raise Conflict("The default project cannot be deleted.", code="in-use")
    changed.send(found, verb="deleted", message="Deleted.")
    found.delete()


@router.get("/projects/{project}/members", response=list[MemberOut])
def list_members(request: Request, project: str) -> QuerySet[Membership]:
    return request.caller.find(Project, project).memberships.select_related("user")


@router.get("/projects/{project}/members/{user}", response=MemberOut)
def show_member(request: Request, project: str, user: str) -> Membership:
    return _membership(request.caller.find(Project, project), user)


@router.put("/projects/{project}/members/{user}", response=MemberOut)
def set_member(request: Request, project: str, user: str, body: MemberIn) -> Membership:
    """Adds a user to the project, or changes their role."""
    found = request.caller.find(Project, project)
    account = User.named(user).first()
    if account is None:
        raise NotFound(f"There is no user {user!r}.", field="user")
    values = {"role": body.role, "from_oidc": False}
    changed.send(found, verb="member-set", message=f"{account} has the {body.role} role.")
    return found.memberships.update_or_create(user=account, defaults=values)[0]


@router.delete("/projects/{project}/members/{user}", response={204: None})
def remove_member(request: Request, project: str, user: str) -> None:
    """Their tokens for the project are revoked too."""
    membership = _membership(request.caller.find(Project, project), user)
    if not membership.user.operator:
        membership.user.tokens.filter(project=membership.project).delete()
    changed.send(membership.project, verb="member-removed", message=f"Removed {membership.user}.")
    membership.delete()


def _membership(project: Project, user: str) -> Membership:
    membership = project.memberships.filter(user__in=User.named(user)).first()
    if membership is None:
        raise NotFound(f"Project {project.name} has no member {user!r}.")
    return membership


@router.get("/projects/{project}/quotas", response=QuotasOut)
def show_quotas(request: Request, project: str) -> dict[str, Any]:
    return _quotas(request.caller.find(Project, project))


@router.patch("/projects/{project}/quotas", response=QuotasOut)
@policy(role=Role.OPERATOR)
def update_quotas(request: Request, project: str, body: QuotasChange) -> dict[str, Any]:
    """A limit below present use takes nothing away, and allows nothing more."""
    found = request.caller.find(Project, project)
    for name in body.limits.keys() - QUOTAS.keys():
        raise Invalid(
            f"There is no quota {name!r}; there are {', '.join(sorted(QUOTAS))}.",
            field=f"limits.{name}",
        )
    found.update(quota_limits=found.quota_limits | body.limits)
    changed.send(found, verb="quotas-updated", message="The quotas were changed.")
    return _quotas(found)


def _quotas(project: Project) -> dict[str, Any]:
    return {
        "quotas": [
            {"name": name, "limit": quota.limit(project), "used": quota.used(project)}
            for name, quota in sorted(QUOTAS.items())
        ]
    }
