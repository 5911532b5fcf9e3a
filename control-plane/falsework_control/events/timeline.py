"""How apps record what happened to a resource."""

import json
import logging
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver

from falsework_control.accounts.callers import actor, owner_of
from falsework_control.accounts.signals import changed
from falsework_control.events.models import Event
from falsework_control.frame import logs
from falsework_control.frame.records import Record

log = logging.getLogger(__name__)


def record(resource: Record, verb: str, message: str, **data: Any) -> Event:
    """Adds the event `<noun>.<verb>`. Call it in the transaction that makes the change.

    The resource's project sees it, in webhooks too, so it must hold no secret.
    """
    event = Event.objects.create(
        type=f"{resource.noun()}.{verb}",
        message=message.replace("\0", "\ufffd"),
        data=json.loads(json.dumps(data, cls=DjangoJSONEncoder)),
        actor=actor.get(),
        project_id=owner_of(resource),
        resource_type=resource.noun(),
        resource_id=resource.id,
        resource_name=str(resource),
    )
    transaction.on_commit(lambda: _log(event))
    return event


def _log(event: Event) -> None:
    facts = {"event": event.type, "resource_id": event.resource_id}
    with logs.on_behalf_of(event.request_id):
        words = (event.type, event.resource_name, event.message)
        log.info("%s %s: %s", *words, extra={"facts": facts})


@receiver(changed)
def _record_change(sender: Record, verb: str, message: str, **_: object) -> None:
    record(sender, verb, message)


def timeline(resource: Record) -> QuerySet[Event]:
    return Event.objects.filter(resource_id=resource.id).order_by("created_at")
