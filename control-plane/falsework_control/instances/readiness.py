"""The one thing that a guest may tell the API: that it is ready. Its URL is its credential."""

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router

from falsework_control.events import timeline
from falsework_control.frame.problems import NotFound
from falsework_control.instances import moves
from falsework_control.instances.models import Deployment

_PURPOSE = "falsework ready v1"

router = Router()


def url(deployment: Deployment) -> str:
    """Goes onto the config drive. The OS from before a reinstall cannot speak for the new one."""
    token = signing.Signer(salt=_PURPOSE).sign(str(deployment.id))
    return f"{settings.GUEST_URL or settings.PUBLIC_URL}/guest/v1/ready/{token}"


@router.post("/ready/{token}", response={204: None})
@transaction.atomic
def call_ready(request: HttpRequest, token: str) -> None:
    try:
        instance = moves.lock(deployment__id=signing.Signer(salt=_PURPOSE).unsign(token))
    except signing.BadSignature:
        instance = None
    if instance is None:
        raise NotFound("This is not the ready URL of any instance's present OS.")
    if instance.deployment.ready_at is None:
        instance.deployment.update(ready_at=timezone.now())
        timeline.record(instance, "ready", "The OS says that it is ready.")
