"""The WebSocket of an instance's console. docs/serial-console.md has its protocol."""

import asyncio
import io
import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.db import Error, transaction
from starlette.websockets import WebSocket, WebSocketDisconnect

from falsework_control.accounts import credentials
from falsework_control.accounts.callers import Caller, actor
from falsework_control.accounts.models import Project
from falsework_control.events import timeline
from falsework_control.frame import broker
from falsework_control.frame.problems import Forbidden, Invalid, Problem
from falsework_control.instances.models import Instance
from falsework_control.serial import api, lines
from falsework_control.serial.bridges import listen, query

VERSION = 1
MOST_INPUT_BYTES = 16 << 10
POLL_SECONDS = 1.0
RECHECK_SECONDS = 10.0
"""How long a socket outlives its caller's rights."""
CLOSE_WITH_STATUS = 4000
"""A refusal closes with this plus its HTTP status."""
LONGEST_REASON_BYTES = 123


async def serve(scope: Any, receive: Any, send: Any, instance: str) -> None:
    socket = WebSocket(scope, receive, send)
    request = ASGIRequest({**scope, "method": "GET"}, io.BytesIO())
    # A browser shows no reason for a refused handshake, so refusals come as close codes.
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            await _Watcher(socket, request, await query(_open, request, instance)).run()
        except Problem as problem:
            await _close(socket, problem.status, problem.detail)
        except Error:
            await _close(socket, 503, "The database is away. Try again soon.")


async def _close(socket: WebSocket, status: int, reason: str) -> None:
    shortened = reason.encode(errors="replace")[:LONGEST_REASON_BYTES].decode(errors="ignore")
    await socket.close(CLOSE_WITH_STATUS + status, shortened)


def _admit(request: ASGIRequest, reference: str) -> tuple[Caller, Instance]:
    caller = credentials.authenticate(request)
    if "Authorization" not in request.headers:
        # Browsers send the cookie with any page's WebSocket.
        own = (request.headers.get("Host"), urlsplit(settings.PUBLIC_URL).netloc)
        if request.headers.get("Origin", "").partition("://")[2] not in own:
            raise Forbidden("A page of another origin may not open a console.")
    project = request.GET.get("project", "")
    if "\0" in project + reference:
        raise Invalid("A name holds a NUL character.")
    if project:
        caller.chosen_project = caller.refer(Project, project, "project")
    instance = api.find(caller, reference)
    lines.want(instance.id)
    return caller, instance


@transaction.atomic
def _open(request: ASGIRequest, reference: str) -> UUID:
    caller, instance = _admit(request, reference)
    actor.set(caller.user.name)
    timeline.record(instance, "console-opened", "The serial console was opened.")
    return instance.id


class _Watcher:
    def __init__(self, socket: WebSocket, request: ASGIRequest, instance_id: UUID) -> None:
        self._socket, self._request, self._id = socket, request, instance_id
        self._news = asyncio.Event()

    async def run(self) -> None:
        work = (self._pass_output(), self._pass_input(), self._hear_news())
        tasks = [asyncio.create_task(each) for each in work]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()

    async def _pass_output(self) -> None:
        position, told = 0, None
        while True:
            caller, _ = await query(_admit, self._request, str(self._id))
            recheck_at = time.monotonic() + RECHECK_SECONDS
            while time.monotonic() < recheck_at:
                self._news.clear()
                status, data, position = await query(self._look, caller, position)
                if data:
                    await self._socket.send_bytes(data)
                if status != told:
                    await self._socket.send_text(json.dumps({"version": VERSION, **status}))
                    told = status
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), POLL_SECONDS)

    def _look(self, caller: Caller, position: int) -> tuple[dict[str, Any], bytes, int]:
        line = lines.of(self._id)
        return api.status(line, caller).model_dump(), lines.read(line, position), line.length

    async def _pass_input(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            keys = message.get("bytes") or (message.get("text") or "").encode()
            if len(keys) > MOST_INPUT_BYTES:
                return await _close(self._socket, 413, "A message may hold 16 KiB at most.")
            await asyncio.to_thread(self._type, keys)
        return None

    def _type(self, keys: bytes) -> None:
        broker.attempt(lambda redis: redis.publish(f"{lines.INPUT_CHANNELS}{self._id}", keys))

    async def _hear_news(self) -> None:
        async for _ in listen(f"{lines.NEWS_CHANNELS}{self._id}"):
            self._news.set()
