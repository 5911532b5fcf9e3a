"""Stops an oversized body as it arrives. Django would spool all of it before any route ran."""

import functools
import re
from typing import Any

from falsework_control.accounts.routing import Policy
from falsework_control.frame.problems import TooLarge
from falsework_control.server import limits, urls
from falsework_control.server.manners import ROUTES
from falsework_control.views.documents import MAX_SYNC_BYTES


@functools.cache
def _exceptions() -> list[tuple[re.Pattern[str], int]]:
    def pattern(method: str, path: str) -> re.Pattern[str]:
        return re.compile(f"{method} {urls.PREFIX}" + re.sub(r"\{.*?\}", "[^/]+", path[1:]))

    public = [
        (pattern(*key), route.policy.max_body_bytes)
        for key, route in ROUTES.items()
        if route.policy.max_body_bytes != Policy.max_body_bytes
    ]
    syncs = re.compile("POST /agent/v1/(file-hosts/[^/]+|host)/sync")
    return [*public, (syncs, MAX_SYNC_BYTES)]


async def within_body_limit(application: Any, scope: Any, receive: Any, send: Any) -> None:
    line = f"{scope['method']} {scope['path']}"
    matches = (limit for pattern, limit in _exceptions() if pattern.fullmatch(line))
    limit = next(matches, Policy.max_body_bytes)
    received = 0

    async def counting() -> Any:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        try:
            limits.check_size(received, limit)
        except TooLarge as problem:
            response = problem.response()
            headers = [(name.encode(), value.encode()) for name, value in response.items()]
            await send({"type": "http.response.start", "status": 413, "headers": headers})
            await send({"type": "http.response.body", "body": response.content})
            return {"type": "http.disconnect"}
        return message

    await application(scope, counting, send)
