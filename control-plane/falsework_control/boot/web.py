"""Boot files over HTTP. Tenants can reach this server, so it lists nothing and logs no URL."""

import re
from collections.abc import AsyncIterator
from ipaddress import IPv4Address

import httpx
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from falsework_control.boot import hosts
from falsework_control.boot.configuration import SCRIPTS, VMM_FILE, Configuration

_SCRIPT_NAME = re.compile(r"[0-9a-f]{2}(-[0-9a-f]{2}){5}")
_NAME = r"\w[\w.-]{0,200}"
_NODE = r"[0-9a-f-]{36}"
# The VMM's virtual CDs, and the media, kernel and ramdisk of Ironic's agent.
_PUBLISHED = re.compile(rf"(media/{_NODE}|redfish|{_NODE})/{_NAME}", re.ASCII)
_VIEW_PARTS = ("script", "kernel", "initrd")
_RELAYED = ("Content-Type", "Content-Length")


def application(configuration: Configuration) -> Starlette:
    api = hosts.control_plane(configuration)

    def file(path: str, media_type: str = "application/octet-stream") -> Response:
        found = configuration.http_root / path
        return FileResponse(found, media_type=media_type) if found.is_file() else _not_found()

    def health(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    def vmm(request: Request) -> Response:
        """For HTTP boot, the VMM reads its arguments from the folders of its own URL."""
        return file(VMM_FILE, "application/efi")

    def is_its_node(request: Request, name: str) -> bool:
        if not (request.client and _SCRIPT_NAME.fullmatch(name)):
            return False
        return hosts.may_be(configuration, IPv4Address(request.client.host), name.replace("-", ":"))

    def script(request: Request) -> Response:
        """A script holds its node's token."""
        name = request.path_params["name"]
        if not is_its_node(request, name):
            return _not_found()
        return file(f"{SCRIPTS}/{name}", "text/plain")

    async def view(request: Request) -> Response:
        """A view's script holds its mount's key. The control plane makes all three afresh."""
        name, part = request.path_params["name"], request.path_params["part"]
        if part not in _VIEW_PARTS or not is_its_node(request, name):
            return _not_found()
        wish = api.build_request("GET", f"view-boots/{name.replace('-', ':')}/{part}")
        try:
            answer = await api.send(wish, stream=True)
        except httpx.HTTPError:
            return PlainTextResponse("The control plane is away.\n", status_code=503)
        headers = {key: answer.headers[key] for key in _RELAYED if key in answer.headers}
        return StreamingResponse(_relay(answer), answer.status_code, headers)

    def published(request: Request) -> Response:
        path = request.path_params["path"]
        return file(path) if _PUBLISHED.fullmatch(path) else _not_found()

    return Starlette(
        routes=[
            Route("/health", health),
            Route(f"/vmm/{VMM_FILE}", vmm),
            Route(f"/vmm/{{arguments:path}}/{VMM_FILE}", vmm),
            Route(f"/{SCRIPTS}/{{name}}", script),
            Route("/views/{name}/{part}", view),
            Route("/{path:path}", published),
        ]
    )


async def _relay(answer: httpx.Response) -> AsyncIterator[bytes]:
    try:
        async for block in answer.aiter_bytes():
            yield block
    finally:
        await answer.aclose()


def _not_found() -> Response:
    return PlainTextResponse("Not found.\n", status_code=404)
