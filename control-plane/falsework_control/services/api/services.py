from django.db import transaction
from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict
from falsework_control.services import catalog
from falsework_control.services.models import Service, ServiceKind
from falsework_control.services.schemas import ServiceChange, ServiceIn, ServiceOut
from falsework_control.views import flushing

router = Router(tags=["services"], write=Role.ADMIN)


@router.get("/services", response=list[ServiceOut])
def list_services(
    request: Request, kind: ServiceKind | None = None, host: str | None = None
) -> QuerySet[Service]:
    rows = matching(catalog.services(), kind=kind, machine__host__name=host)
    return request.caller.visible(rows).order_by("name")


@router.post("/services", response={201: ServiceOut})
def create_service(request: Request, body: ServiceIn) -> Service:
    """Chooses a host and returns. Its clients will all be on that host."""
    return catalog.create(request.caller, body)


@router.get("/services/{service}", response=ServiceOut)
def show_service(request: Request, service: str) -> Service:
    return request.caller.find(catalog.services(), service)


@router.patch("/services/{service}", response=ServiceOut)
def update_service(request: Request, service: str, body: ServiceChange) -> Service:
    """It applies within seconds, with no restart."""
    found = request.caller.find(catalog.services(), service)
    catalog.update(request.caller, found, body)
    return found


@router.post("/services/{service}/restart", response={202: ServiceOut})
def restart_service(request: Request, service: str) -> Service:
    """Its clients wait, and connect again."""
    found = request.caller.find(catalog.services(), service)
    catalog.restart(found)
    return found


@router.post("/services/{service}/upgrade", response={202: ServiceOut})
def upgrade_service(request: Request, service: str) -> Service:
    """Restarts it with the newest image, unless it has that."""
    found = request.caller.find(catalog.services(), service)
    catalog.upgrade(found)
    return found


@router.delete("/services/{service}", response={204: None})
@policy(atomic=False)
def delete_service(request: Request, service: str, force: bool = False) -> None:
    """Refused while it has clients. A file service first lands its writes, unless it is forced."""
    found = request.caller.find(catalog.services(), service)
    if client := found.links.first():
        raise Conflict(f"{client.client_name} still uses it.", code="in-use")
    if found.file_host and not force:
        flushing.flush_host(found.file_host)
    with transaction.atomic():
        catalog.delete(request.caller.find(catalog.services(), str(found.id)))
