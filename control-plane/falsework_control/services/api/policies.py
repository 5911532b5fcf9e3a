from typing import Annotated
from uuid import UUID

from django.db.models import QuerySet
from ninja import Query

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.accounts.routing import policy as route_policy
from falsework_control.events.timeline import record
from falsework_control.frame.pages import matching
from falsework_control.frame.records import parse_id
from falsework_control.services.denials import Verdict
from falsework_control.services.models import Denial, Policy
from falsework_control.services.schemas import (
    Access,
    DenialOut,
    PolicyChange,
    PolicyIn,
    PolicyOut,
    VerdictOut,
)

router = Router(tags=["services"], write=Role.ADMIN)


def _count(project: Project) -> int:
    return Policy.objects.filter(project=project).count()


QUOTA = Quota("policies", used=_count, default=100)


@router.get("/policies", response=list[PolicyOut])
def list_policies(request: Request) -> QuerySet[Policy]:
    rows = Policy.objects.select_related("project").prefetch_related("services")
    return request.caller.visible(rows).order_by("name")


@router.post("/policies", response={201: PolicyOut})
def create_policy(request: Request, body: PolicyIn) -> Policy:
    project = request.caller.project()
    QUOTA.claim(project)
    made = Policy.objects.create(project=project, **body.model_dump())
    record(made, "created", "It was created.")
    return made


@router.get("/policies/{policy}", response=PolicyOut)
def show_policy(request: Request, policy: str) -> Policy:
    return request.caller.find(Policy, policy)


@router.patch("/policies/{policy}", response=PolicyOut)
def update_policy(request: Request, policy: str, body: PolicyChange) -> Policy:
    """Each list replaces the old one. A client that loses trust loses its open files."""
    found = request.caller.find(Policy, policy)
    values = body.model_dump(include=set(body.changes()))
    found.update(**values)
    record(found, "updated", f"Changed: {', '.join(sorted(values)) or 'nothing'}.")
    return found


@router.delete("/policies/{policy}", response={204: None})
def delete_policy(request: Request, policy: str) -> None:
    """Refused while a service has it."""
    found = request.caller.find(Policy, policy)
    record(found, "deleted", "It was deleted.")
    found.delete()


@router.get("/policies/{policy}/verdict", response=VerdictOut)
def show_policy_verdict(
    request: Request,
    policy: str,
    label: Annotated[str, Query(max_length=255)],
    access: Access = "read",
    measurement: Annotated[str | None, Query(pattern=r"^[0-9a-f]{64}$")] = None,
) -> Verdict:
    """What it would decide now for a client with that measurement, and why."""
    return Verdict.of(request.caller.find(Policy, policy), label, access, measurement)


@router.get("/denials", response=list[DenialOut])
@route_policy(role=Role.ADMIN)
def list_denials(
    request: Request,
    service: str | None = None,
    instance: str | None = None,
    policy: str | None = None,
    label: str | None = None,
) -> QuerySet[Denial]:
    """Newest first. They name files, so they are for admins, as the audit log is."""
    lookups: dict[str, str | UUID | None] = {"policy": policy, "label": label}
    for noun, reference in (("service", service), ("instance", instance)):
        lookups[noun + ("_id" if parse_id(reference or "") else "")] = reference
    return request.caller.visible(matching(Denial.objects.all(), **lookups)).order_by("-created_at")


@router.get("/denials/{denial}", response=DenialOut)
@route_policy(role=Role.ADMIN)
def show_denial(request: Request, denial: str) -> Denial:
    return request.caller.find(Denial, denial)
