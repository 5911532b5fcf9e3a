from django.db import transaction
from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.events.timeline import record
from falsework_control.hosts import joining, qos
from falsework_control.hosts.models import Host
from falsework_control.hosts.schemas import HostChange, HostIn, HostOut, HostWithTokenOut
from falsework_control.views import flushing
from falsework_control.views import hosts as file_hosts

router = Router(tags=["hosts"], read=Role.OPERATOR, write=Role.OPERATOR)


@router.get("/hosts", response=list[HostOut])
def list_hosts(request: Request) -> QuerySet[Host]:
    return request.caller.visible(Host).order_by("name")


@router.post("/hosts", response={201: HostWithTokenOut})
def create_host(request: Request, body: HostIn) -> Host:
    """It is `joining` until an agent uses the token."""
    host = Host.objects.create(**body.model_dump(exclude_none=True))
    record(host, "created", "Created.")
    return _with_token(host)


@router.get("/hosts/{host}", response=HostOut)
def show_host(request: Request, host: str) -> Host:
    return request.caller.find(Host, host)


@router.patch("/hosts/{host}", response=HostOut)
def update_host(request: Request, host: str, body: HostChange) -> Host:
    """Draining restarts each running VM on another host. Disks move under their guests."""
    found = request.caller.find(Host, host)
    found.update(**body.changes())
    qos.check_capacity(found)
    record(found, "updated", "Changed.", **body.changes())
    return found


@router.post("/hosts/{host}/token", response=HostWithTokenOut)
@policy(replayed=False)
def create_host_token(request: Request, host: str) -> Host:
    """For a host that has lost its secret, or never joined. Whoever uses it becomes the host."""
    found = request.caller.find(Host, host)
    record(found, "token-issued", "A token was issued.")
    return _with_token(found)


@router.delete("/hosts/{host}", response={204: None})
@policy(atomic=False)
def delete_host(request: Request, host: str, force: bool = False) -> None:
    """Refused while it has a VM, a service or a disk. Its secret stops working.

    It first lands what its VMs wrote to their views, unless it is forced.
    """
    found = request.caller.find(Host, host)
    if (file_host := found.file_host) and not force:
        flushing.flush_host(file_host)
    with transaction.atomic():
        record(found, "deleted", "Deleted.")
        found.delete()
        if file_host:
            file_hosts.forget(file_host)


def _with_token(host: Host) -> Host:
    vars(host)["token"] = joining.issue_token(host)
    return host
