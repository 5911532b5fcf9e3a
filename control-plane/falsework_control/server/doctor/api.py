from datetime import datetime
from importlib.metadata import version
from typing import get_args

from django.utils import timezone
from pydantic import BaseModel, Field

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.server.doctor import fleet, provisioning, services
from falsework_control.server.doctor.findings import Finding, Status, Subject

router = Router(tags=["status"], read=Role.OPERATOR)

CHECKS = (
    *(services.database, services.programs, services.redis, services.image_store),
    *(services.ironic, services.master_key, provisioning.network),
    *(fleet.nodes, fleet.hosts, fleet.networks),
)


class DiagnosisOut(BaseModel):
    status: Status = Field(description="That of the worst finding.")
    version: str
    checked_at: datetime
    findings: list[Finding] = Field(description="The worst come first.")


@router.get("/diagnosis", response=DiagnosisOut)
def show_diagnosis(request: Request) -> DiagnosisOut:
    """Checks what usually goes wrong, and says how to mend it. It changes nothing."""
    found = sorted((finding for check in CHECKS for finding in check()), key=_rank)
    return DiagnosisOut(
        status=found[0].status,
        version=version("falsework-control"),
        checked_at=timezone.now(),
        findings=found,
    )


def _rank(finding: Finding) -> tuple[int, int]:
    return -get_args(Status).index(finding.status), get_args(Subject).index(finding.subject)
