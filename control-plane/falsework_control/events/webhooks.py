"""Delivers events, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import secrets
import time

import httpx

from falsework_control.accounts import egress
from falsework_control.accounts.quotas import Quota
from falsework_control.events.models import Event, Webhook
from falsework_control.events.schemas import EventOut
from falsework_control.frame.problems import Problem

SECRET_PREFIX = "whsec_"
TIMEOUT_SECONDS = 10

QUOTA = Quota("webhooks", lambda project: Webhook.objects.filter(project=project).count(), 10)


class WebhookBody(EventOut):
    version: int = 1


class DeliveryError(Exception):
    """The receiver did not take an event."""


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def client() -> httpx.Client:
    return egress.client(timeout=TIMEOUT_SECONDS, follow_redirects=False)


def deliver(http: httpx.Client, webhook: Webhook, event: Event) -> None:
    body = WebhookBody.from_orm(event).model_dump_json().encode()
    headers = signed_headers(webhook.secret, str(event.id), int(time.time()), body)
    try:
        # Streamed, so that the receiver's body is never read.
        with http.stream("POST", webhook.url, content=body, headers=headers) as response:
            if not response.is_success:
                raise DeliveryError(f"The receiver answered {response.status_code}.")
    except Problem as refusal:
        raise DeliveryError(refusal.detail) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error)[:200] or type(error).__name__
        raise DeliveryError(f"The receiver cannot be reached: {cause}") from None
