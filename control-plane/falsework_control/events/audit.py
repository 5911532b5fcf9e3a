"""The audit log: every write that was asked for, and how it ended.

It names the fields that a request sent and never their values, which may be secrets.
"""

import json
from typing import Any

from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import Token
from falsework_control.accounts.signals import sign_in_decided
from falsework_control.events.models import AuditEntry
from falsework_control.frame.problems import Problem
from falsework_control.frame.records import parse_id

LONGEST_BODY_READ = 1 << 20


def record_request(request: Request, operation: str, response: HttpResponseBase) -> None:
    caller = request.caller
    reply = _object(getattr(response, "content", b""))
    failed = response.status_code >= 400
    entry = _entry(request, operation, caller.user.name, response.status_code)
    entry.code = reply.get("code", "") if failed else ""
    entry.token_id = caller.credential.id if isinstance(caller.credential, Token) else None
    entry.fields = [] if failed else sorted(_object(getattr(request, "_body", b"")))[:100]
    if caller.target:
        entry.resource_id, entry.resource_name = caller.target
    elif not failed:
        entry.resource_id = parse_id(str(reply.get("id")))
        entry.resource_name = str(reply.get("name", ""))[:255]

    owner = caller.touched_project_id
    # A refused outsider is no business of the project whose public image they tried to change.
    entry.project_id = owner if owner and caller.role_in(owner) else caller.token_project_id
    entry.save()


@receiver(sign_in_decided)
def _record_sign_in(
    sender: str, request: HttpRequest, name: str, problem: Problem | None, **_: object
) -> None:
    entry = _entry(request, sender, name, problem.status if problem else 200)
    entry.code = problem.code if problem else ""
    entry.save()


def _entry(request: HttpRequest, operation: str, actor: str, status: int) -> AuditEntry:
    return AuditEntry(
        operation=operation,
        actor=actor,
        method=request.method or "",
        path=request.path.replace("\0", "\ufffd")[:1000],
        status=status,
        address=request.META.get("REMOTE_ADDR", "")[:100],
    )


def _object(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body) if len(body) <= LONGEST_BODY_READ else None
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}
