from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import Project
from falsework_control.accounts.routing import Router
from falsework_control.frame.schemas import Out

router = Router(tags=["accounts"])


class ProjectOut(Out):
    name: str
    description: str


@router.get("/projects", response=list[ProjectOut])
def list_projects(request: Request) -> QuerySet[Project]:
    return request.caller.visible(Project)
