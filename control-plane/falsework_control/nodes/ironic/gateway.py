"""Ironic's HTTP API."""

import base64
import functools
import hashlib
import hmac
import json
from datetime import datetime
from typing import Any
from uuid import UUID

import httpx
from cryptography.fernet import Fernet
from django.conf import settings
from pydantic import BaseModel

from falsework_control.frame import logs

API_VERSION = "1.104"


class Unavailable(Exception):
    """Ironic is away. Nothing is wrong with the node."""


class Busy(Exception):
    """Ironic is doing something else with the node."""


class Refused(Exception):
    """Ironic will not do what was asked."""


class Missing(Refused):
    """Ironic has no such thing."""


class View(BaseModel):
    """A node as Ironic has it."""

    uuid: UUID
    power_state: str | None = None
    fault: str | None = None
    last_error: str | None = None
    updated_at: datetime | None = None
    provision_state: str
    target_power_state: str | None = None
    reservation: str | None = None
    conductor_group: str = ""
    maintenance: bool = False
    console_enabled: bool = False
    inspection_finished_at: str | None = None
    instance_info: dict[str, Any] = {}
    driver_internal_info: dict[str, Any] = {}
    extra: dict[str, Any] = {}

    @property
    def notes(self) -> dict[str, Any]:
        """What the plug-in has done."""
        return dict(self.driver_internal_info.get("falsework", {}))

    @property
    def job(self) -> str | None:
        """What the node is deployed for."""
        return dict(self.instance_info.get("falsework", {})).get("job")


# A whole node costs Ironic more. It does not let `updated_at` be asked for.
_VIEW_FIELDS = ",".join(name for name in View.model_fields if name != "updated_at")


@functools.cache
def _client(url: str, secret: str) -> httpx.Client:
    return httpx.Client(
        base_url=f"{url.rstrip('/')}/v1/",
        auth=("falsework", secret),
        headers={"X-OpenStack-Ironic-API-Version": API_VERSION},
        # Ironic closes idle connections, and a request sent just then would be lost.
        limits=httpx.Limits(keepalive_expiry=2),
        trust_env=False,
    )


def call(method: str, path: str, body: Any = None, *, seconds: float = 30, **query: Any) -> Any:
    if not (settings.IRONIC_URL and settings.IRONIC_SECRET):
        raise Unavailable("FALSEWORK_IRONIC_URL and FALSEWORK_IRONIC_SECRET are not both set.")
    client = _client(settings.IRONIC_URL, settings.IRONIC_SECRET)
    try:
        headers = logs.passed_on("X-OpenStack-Request-Id")
        timeout = httpx.Timeout(seconds, connect=3)
        response = client.request(
            method, path, json=body, params=query, headers=headers, timeout=timeout
        )
    except httpx.TransportError as error:
        raise Unavailable(f"Ironic cannot be reached: {str(error) or 'it timed out'}.") from None
    if response.is_success:
        return response.json() if response.content else None
    message = _message(response)
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise Unavailable("Ironic refuses FALSEWORK_IRONIC_SECRET.")
    # For a moment after its start, Ironic has an API and no conductor.
    if response.is_server_error or "No conductor service registered" in message:
        raise Unavailable(f"Ironic failed: {message}")
    if response.status_code == httpx.codes.CONFLICT:
        raise Busy(message)
    raise (Missing if response.status_code == httpx.codes.NOT_FOUND else Refused)(message)


def _message(response: httpx.Response) -> str:
    try:
        fault = response.json()["error_message"]
        return str(json.loads(fault)["faultstring"])
    except (ValueError, KeyError, TypeError):
        return f"status {response.status_code}"


def view(node_id: UUID) -> View | None:
    try:
        return View(**call("GET", f"nodes/{node_id}", fields=_VIEW_FIELDS))
    except Missing:
        return None


def changed(answer: dict[str, Any]) -> View:
    """A change's answer shows the lock under which it was made, though that has ended."""
    return View.model_validate(answer | {"reservation": None})


def changed_since(moment: datetime | None) -> list[View]:
    """Polling is cheap this way, and Ironic's notifications go missing."""
    return _summaries(changed_since=moment.isoformat() if moment else None)


def deployed() -> list[View]:
    return _summaries(state="active")


def _summaries(**wish: str | None) -> list[View]:
    """Each has the node's states and errors, its request without the token, and the notes."""
    answer = call("POST", "drivers/falsework-redfish/vendor_passthru/list_nodes", wish)
    return [View(**row) for row in answer["nodes"]]


def conductors() -> list[bool] | None:
    """Whether each conductor that has ever run is alive, or None if Ironic does not answer."""
    try:
        rows = call("GET", "conductors", seconds=3)["conductors"]
    except (Unavailable, Refused):
        return None
    # A lone conductor is the process that has just answered. On SQLite it sends no heartbeats.
    return [row["alive"] or len(rows) == 1 for row in rows]


def bios_settings(node_id: UUID) -> dict[str, str | None] | None:
    """What Ironic last read from the BMC, or None if it cannot say."""
    try:
        return {row["name"]: row["value"] for row in call("GET", f"nodes/{node_id}/bios")["bios"]}
    except (Unavailable, Busy, Refused):
        return None


def seal(secret: str) -> str:
    """Encrypts a secret for the plug-in, since Ironic stores what it is given in clear."""
    key = hmac.digest(settings.IRONIC_SECRET.encode(), b"falsework sealed v1", hashlib.sha256)
    return "sealed:v1:" + Fernet(base64.urlsafe_b64encode(key)).encrypt(secret.encode()).decode()
