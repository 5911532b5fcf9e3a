import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import Error, connection
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from ninja import Field, Header, Query, Schema

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy, replies
from falsework_control.events import stream
from falsework_control.events.models import AuditEntry, Event
from falsework_control.events.schemas import AuditEntryOut, EventOut, TypePatterns
from falsework_control.frame.pages import matching
from falsework_control.frame.problems import Conflict
from falsework_control.frame.schemas import Moment

router = Router(tags=["events"])

POLL_SECONDS = 0.5
KEEP_ALIVE_SECONDS = 15
EVENTS_PER_READ = 500
LONGEST_STREAM_SECONDS = 60

Position = Annotated[int, Field(ge=0, lt=2**53)]


class EventFilter(Schema):
    type: TypePatterns = []
    resource_id: UUID | None = None
    request_id: str | None = None

    def select(self, request: Request) -> QuerySet[Event]:
        events = request.caller.visible(Event).filter(stream.of_types(self.type))
        return matching(events, resource_id=self.resource_id, request_id=self.request_id)


@router.get("/events", response=list[EventOut])
def list_events(
    request: Request,
    wanted: Query[EventFilter],
    since: Moment | None = None,
    until: Moment | None = None,
) -> QuerySet[Event]:
    """Newest first."""
    events = matching(wanted.select(request), created_at__gte=since, created_at__lt=until)
    return events.order_by("-created_at")


class StreamOptions(Schema):
    after: Position | None = Field(None, description="The last `id` seen; 0 for all that is kept.")
    seconds: int = Field(LONGEST_STREAM_SECONDS, ge=0, le=LONGEST_STREAM_SECONDS)


class Resumption(Schema):
    last_event_id: Position | None = Field(None, alias="Last-Event-ID")


@router.get("/events/stream", openapi_extra=replies("text/event-stream"))
def stream_events(
    request: Request,
    wanted: Query[EventFilter],
    options: Query[StreamOptions],
    resume: Header[Resumption],
) -> StreamingHttpResponse:
    """Server-sent events, each with an event as its `data`; by default, those from now on.

    The stream ends after `seconds`, so that credentials are checked anew. Reconnect with the
    last `id`, as browsers do by themselves, and nothing is missed.
    """
    extent = stream.publish()
    given = [one for one in (resume.last_event_id, options.after) if one is not None]
    position = given[0] if given else extent.head
    if position and not extent.pruned <= position <= extent.head:
        raise Conflict(
            "The stream cannot resume from there; list the resources anew.", code="position-lost"
        )
    return StreamingHttpResponse(
        _messages(wanted.select(request), position, options.seconds),
        content_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


def _read(events: QuerySet[Event], position: int) -> tuple[str, int]:
    try:
        batch, reached = stream.following(events, position, EVENTS_PER_READ)
    finally:
        # Back to the pool, which is far smaller than the number of readers.
        connection.close()
    messages = (
        f"id: {event.position}\ndata: {EventOut.from_orm(event).model_dump_json()}\n\n"
        for event in batch
    )
    return "".join(messages), reached


async def _messages(events: QuerySet[Event], position: int, seconds: int) -> AsyncIterator[str]:
    # An id with no data moves the client's position, even if it sees no event.
    yield f"retry: 500\nid: {position}\n\n"
    spoke = started = time.monotonic()
    while True:
        try:
            text, position = await sync_to_async(_read)(events, position)
        except Error:
            return
        now = time.monotonic()
        over = now - started >= seconds and not (text and seconds == 0)
        if text or over or now - spoke > KEEP_ALIVE_SECONDS:
            spoke = now
            yield f"{text}id: {position}\n\n"
        if over:
            return
        if not text:
            await asyncio.sleep(POLL_SECONDS)


@router.get("/audit-entries", response=list[AuditEntryOut], tags=["audit"])
@policy(role=Role.ADMIN)
def list_audit_entries(
    request: Request,
    actor: str | None = None,
    operation: str | None = None,
    resource_id: UUID | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> QuerySet[AuditEntry]:
    """Newest first. Admins see their projects' entries, and operators all."""
    return matching(
        request.caller.visible(AuditEntry).order_by("-created_at"),
        actor=actor,
        operation=operation,
        resource_id=resource_id,
        created_at__gte=since,
        created_at__lt=until,
    )
