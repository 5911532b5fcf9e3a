"""Boot files over HTTP. Tenants can reach this server, so it lists nothing and logs no URL."""

import re
from ipaddress import IPv4Address

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from falsework_control.boot import hosts
from falsework_control.boot.configuration import SCRIPTS, VMM_FILE, Configuration

_SCRIPT_NAME = re.compile(r"[0-9a-f]{2}(-[0-9a-f]{2}){5}")
_NAME = r"\w[\w.-]{0,200}"
_NODE = r"[0-9a-f-]{36}"
# The VMM's virtual CDs, and the media, kernel and ramdisk of Ironic's agent.
_PUBLISHED = re.compile(rf"(media/{_NODE}|redfish|{_NODE})/{_NAME}", re.ASCII)


def application(configuration: Configuration) -> Starlette:
    def file(path: str, media_type: str = "application/octet-stream") -> Response:
        found = configuration.http_root / path
        return FileResponse(found, media_type=media_type) if found.is_file() else _not_found()

    def health(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    def vmm(request: Request) -> Response:
        """For HTTP boot, the VMM reads its arguments from the folders of its own URL."""
        return file(VMM_FILE, "application/efi")

    def script(request: Request) -> Response:
        """A script holds its node's token."""
        name = request.path_params["name"]
        if not (request.client and _SCRIPT_NAME.fullmatch(name)):
            return _not_found()
        if not hosts.may_be(
            configuration, IPv4Address(request.client.host), name.replace("-", ":")
        ):
            return _not_found()
        return file(f"{SCRIPTS}/{name}", "text/plain")

    def published(request: Request) -> Response:
        path = request.path_params["path"]
        return file(path) if _PUBLISHED.fullmatch(path) else _not_found()

    return Starlette(
        routes=[
            Route("/health", health),
            Route(f"/vmm/{VMM_FILE}", vmm),
            Route(f"/vmm/{{arguments:path}}/{VMM_FILE}", vmm),
            Route(f"/{SCRIPTS}/{{name}}", script),
            Route("/{path:path}", published),
        ]
    )


def _not_found() -> Response:
    return PlainTextResponse("Not found.\n", status_code=404)
