"""The ASGI application: Django for HTTP, and a table of WebSocket routes."""

import re
from typing import Any

from django.core.asgi import get_asgi_application
from django.utils.module_loading import import_string

from falsework_control.server.bodies import within_body_limit

WEBSOCKETS = {
    r"/api/v1/instances/(?P<instance>[^/]+)/console": "falsework_control.serial.socket.serve",
}
"""A path's pattern, and its ASGI handler, which also gets the named groups as keywords."""


def application() -> Any:
    django = get_asgi_application()

    async def dispatch(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            return await within_body_limit(django, scope, receive, send)
        for pattern, handler in WEBSOCKETS.items():
            if match := re.fullmatch(pattern, scope["path"]):
                await import_string(handler)(scope, receive, send, **match.groupdict())
                return None
        await send({"type": "websocket.close"})

    return dispatch
