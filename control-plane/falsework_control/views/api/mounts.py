from django.db.models import QuerySet

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import Token
from falsework_control.accounts.routing import Router
from falsework_control.views import access, mounts
from falsework_control.views.models import FileHost, Mount, View
from falsework_control.views.schemas import MountChange, MountIn, MountOut

router = Router(tags=["views"])


@router.get("/mounts", response=list[MountOut])
def list_mounts(
    request: Request, view: str | None = None, host: str | None = None
) -> QuerySet[Mount]:
    rows = request.caller.visible(access.mounts())
    if view:
        rows = rows.filter(view=request.caller.refer(View, view, "view"))
    if host:
        rows = rows.filter(host=request.caller.refer(FileHost, host, "host"))
    return rows.order_by("name")


@router.post("/mounts", response={201: MountOut})
def create_mount(request: Request, body: MountIn) -> Mount:
    """It has your rights, as far as this credential's roles reach and while you hold them."""
    credential = request.caller.credential
    token = credential if isinstance(credential, Token) else None
    return mounts.create(request.caller, body, token)


@router.get("/mounts/{mount}", response=MountOut)
def show_mount(request: Request, mount: str) -> Mount:
    return request.caller.find(access.mounts(), mount)


@router.patch("/mounts/{mount}", response=MountOut)
def update_mount(request: Request, mount: str, body: MountChange) -> Mount:
    """Only its maker and operators may change more than the name. That makes it `pending`."""
    return mounts.update(request.caller, request.caller.find(access.mounts(), mount), body)


@router.delete("/mounts/{mount}", response={204: None})
def delete_mount(request: Request, mount: str) -> None:
    """Its non-persistent and volatile files go. Its writes to branches still land."""
    mounts.delete(request.caller.find(Mount, mount))
