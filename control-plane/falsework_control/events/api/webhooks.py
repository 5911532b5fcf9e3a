from django.db.models import QuerySet

from falsework_control.accounts import egress
from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.events import stream, webhooks
from falsework_control.events.models import Webhook
from falsework_control.events.schemas import (
    WebhookChange,
    WebhookIn,
    WebhookOut,
    WebhookWithSecret,
)
from falsework_control.events.timeline import record
from falsework_control.frame.reconcilers import nudge

# A receiver's URL is often a secret in itself, so reading takes an admin too.
router = Router(tags=["webhooks"], read=Role.ADMIN, write=Role.ADMIN)

WEBHOOKS = Webhook.objects.select_related("project")


@router.get("/webhooks", response=list[WebhookOut])
def list_webhooks(request: Request) -> QuerySet[Webhook]:
    return request.caller.visible(WEBHOOKS)


@router.post("/webhooks", response={201: WebhookWithSecret})
def create_webhook(request: Request, body: WebhookIn) -> Webhook:
    """Its first delivery is its own `webhook.created`, if `types` lets that through."""
    project = None if body.everything else request.caller.project()
    if project:
        webhooks.QUOTA.claim(project)
    else:
        request.caller.require(Role.OPERATOR)
    egress.check_url(body.url, "url")
    webhook = Webhook.objects.create(
        name=body.name,
        project=project,
        url=body.url,
        types=body.types,
        secret=webhooks.new_secret(),
        position=stream.publish().head,
    )
    record(webhook, "created", "Created.")
    nudge(webhook)
    return webhook


@router.get("/webhooks/{webhook}", response=WebhookOut)
def show_webhook(request: Request, webhook: str) -> Webhook:
    return request.caller.find(WEBHOOKS, webhook)


@router.patch("/webhooks/{webhook}", response=WebhookOut)
def update_webhook(request: Request, webhook: str, body: WebhookChange) -> Webhook:
    """Deliveries resume at once, from the first event that the receiver has not taken."""
    found = request.caller.find(WEBHOOKS, webhook)
    if body.url is not None:
        egress.check_url(body.url, "url")
    found.update(**body.changes(), failures=0)
    nudge(found)
    return found


@router.post("/webhooks/{webhook}/rotate-secret", response=WebhookWithSecret)
def rotate_webhook_secret(request: Request, webhook: str) -> Webhook:
    found = request.caller.find(WEBHOOKS, webhook)
    found.update(secret=webhooks.new_secret())
    return found


@router.delete("/webhooks/{webhook}", response={204: None})
def delete_webhook(request: Request, webhook: str) -> None:
    found = request.caller.find(WEBHOOKS, webhook)
    record(found, "deleted", "Deleted.")
    found.delete()
