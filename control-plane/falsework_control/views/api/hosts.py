from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.frame.problems import Conflict
from falsework_control.views import flushing, hosts
from falsework_control.views.models import FileHost
from falsework_control.views.schemas import FileHostOut

router = Router(tags=["views"], write=Role.OPERATOR)


@router.get("/file-hosts", response=list[FileHostOut])
def list_file_hosts(request: Request) -> QuerySet[FileHost]:
    """Without those of VM hosts and file services."""
    return request.caller.visible(hosts.counted()).filter(token_sha256="").order_by("name")


@router.get("/file-hosts/{file_host}", response=FileHostOut)
def show_file_host(request: Request, file_host: str) -> FileHost:
    return request.caller.find(hosts.counted(), file_host)


@router.post("/file-hosts/{file_host}/flush", response={204: None})
@policy(atomic=False)
def flush_file_host(request: Request, file_host: str) -> None:
    """Answers once all writes that it has taken so far have landed, except volatile ones."""
    flushing.flush_host(request.caller.find(FileHost, file_host))


@router.delete("/file-hosts/{file_host}", response={204: None})
def delete_file_host(request: Request, file_host: str) -> None:
    """Forgets a host that has no mounts. Writes that it has yet to send may never land."""
    found = request.caller.find(FileHost, file_host)
    if found.token_sha256:
        raise Conflict(f"{found} goes with its VM host or its service.", code="in-use")
    hosts.forget(found)
