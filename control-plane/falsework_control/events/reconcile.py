import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from falsework_control.events import stream, webhooks
from falsework_control.events.models import AuditEntry, Event, Webhook
from falsework_control.events.timeline import record
from falsework_control.frame.reconcilers import periodic, reconciler, wake_pending

EVENTS_PER_STEP = 50
STEP_SECONDS = 10
LONGEST_PAUSE_SECONDS = 600
FAILURES_UNTIL_DISABLED = 150
"""About a day, at the longest pause."""

# Tenants decide how slow a receiver is, so deliveries get only a few of a worker's threads.
_turns = threading.Semaphore(3)


def _behind() -> QuerySet[Webhook]:
    later = Event.objects.filter(position__gt=OuterRef("position"))
    own = later.filter(project_id=OuterRef("project_id"))
    return Webhook.objects.filter(Exists(own) | Q(Exists(later), project=None), enabled=True)


@reconciler(Webhook, pending=_behind)
def deliver_events(webhook: Webhook) -> float | None:
    """At least once, and in order: the position moves only past what the receiver took."""
    if not webhook.enabled:
        return None
    events = Event.objects.filter(stream.of_types(webhook.types))
    if webhook.project_id:
        events = events.filter(project_id=webhook.project_id)
    batch, reached = stream.following(events, webhook.position, EVENTS_PER_STEP)
    if not batch:
        Webhook.objects.filter(id=webhook.id).update(position=reached)
        return None
    if not _turns.acquire(blocking=False):
        return 1
    try:
        return _deliver(webhook, batch)
    finally:
        _turns.release()


def _deliver(webhook: Webhook, batch: list[Event]) -> float | None:
    row = Webhook.objects.filter(id=webhook.id)
    deadline = time.monotonic() + STEP_SECONDS
    with webhooks.client() as http:
        for event in batch:
            try:
                webhooks.deliver(http, webhook, event)
            except webhooks.DeliveryError as error:
                return _back_off(row.first(), str(error))
            row.update(
                position=event.position, failures=0, last_error="", delivered_at=timezone.now()
            )
            if time.monotonic() > deadline:
                # A slow receiver goes to the back of the queue, and frees this thread.
                return 1
    return 0


def _back_off(webhook: Webhook | None, cause: str) -> float | None:
    if webhook is None:
        return None
    webhook.update(failures=webhook.failures + 1, last_error=cause)
    if webhook.failures < FAILURES_UNTIL_DISABLED:
        return float(min(2**webhook.failures, LONGEST_PAUSE_SECONDS))
    webhook.update(enabled=False)
    record(webhook, "disabled", f"Disabled after {webhook.failures} failed attempts. {cause}")
    return None


@periodic(seconds=1)
def wake_webhooks() -> None:
    stream.publish()
    if Webhook.objects.exists():
        wake_pending(Webhook)


@periodic(seconds=3600)
def forget_the_past() -> None:
    now = timezone.now()
    stream.prune(now - timedelta(days=settings.EVENT_DAYS))
    AuditEntry.objects.filter(created_at__lt=now - timedelta(days=settings.AUDIT_DAYS)).delete()
