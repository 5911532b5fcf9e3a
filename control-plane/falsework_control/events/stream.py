"""Puts events in one order that a reader can resume.

A number drawn at insert would not do: transactions commit out of order, and a reader who has
seen 8 would never see a late 7. So events commit unnumbered, and whoever reads next numbers
the committed ones, under a lock. A long transaction delays only its own events.
"""

from collections.abc import Iterable
from datetime import datetime

from django.db import connection, transaction
from django.db.models import Max, Q, QuerySet

from falsework_control.events.models import Event, StreamExtent
from falsework_control.frame.locks import lock_until_commit

_LOCK = "event stream"
_NUMBER = """
    UPDATE events_event SET position = %s + fresh.place
    FROM (
        SELECT id, row_number() OVER (ORDER BY created_at, id) AS place
        FROM events_event WHERE position IS NULL
    ) AS fresh
    WHERE events_event.id = fresh.id
"""


def _extent() -> StreamExtent:
    return StreamExtent.objects.filter(id=1).first() or StreamExtent(id=1)


def publish() -> StreamExtent:
    """Numbers what has committed, and returns how far the stream now reaches."""
    if not Event.objects.filter(position=None).exists():
        return _extent()
    with transaction.atomic(), connection.cursor() as cursor:
        lock_until_commit(_LOCK)
        extent = _extent()
        cursor.execute(_NUMBER, [extent.head])
        extent.head += cursor.rowcount
        extent.save()
    return extent


def following(events: QuerySet[Event], position: int, limit: int) -> tuple[list[Event], int]:
    """The next of `events` after `position`, and the position to continue from."""
    head = publish().head
    if position >= head:
        return [], position
    batch = list(events.filter(position__range=(position + 1, head)).order_by("position")[:limit])
    return batch, (batch[-1].position or head) if len(batch) == limit else head


def of_types(patterns: Iterable[str]) -> Q:
    """`instance.created` is one type, and `instance.*` all of a resource's. None means all."""
    condition = Q()
    for pattern in patterns:
        prefix = pattern.removesuffix("*")
        condition |= Q(type=pattern) if prefix == pattern else Q(type__startswith=prefix)
    return condition


@transaction.atomic
def prune(before: datetime) -> None:
    lock_until_commit(_LOCK)
    old = Event.objects.filter(created_at__lt=before, position__isnull=False)
    if last := old.aggregate(last=Max("position"))["last"]:
        old.delete()
        StreamExtent.objects.filter(pruned__lt=last).update(pruned=last)
