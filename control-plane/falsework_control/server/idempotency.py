"""Idempotency keys. A reply commits with the work that it reports, so work is done once."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from django.db import connection
from django.http import HttpResponse, HttpResponseBase

from falsework_control.accounts.callers import Request
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.models import Reply
from falsework_control.frame.problems import Invalid

HEADER = "Idempotency-Key"
LONGEST_KEY = 255
LIFETIME = timedelta(hours=24)


def once(request: Request, work: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    sent = request.headers.get(HEADER)
    # The routes that are no transaction take uploads, whose offsets make them repeatable.
    if not sent or not connection.in_atomic_block:
        return work()
    if len(sent) > LONGEST_KEY:
        raise Invalid(f"A key may have at most {LONGEST_KEY} characters.", field=HEADER)

    # A reply may hold a secret, so only the very credential that earned it gets it again.
    key = _digest(str(request.caller.credential.id), sent)
    fingerprint = _digest(str(request.method), request.get_full_path(), body=request.body)
    lock_until_commit(f"reply {key}")
    if reply := Reply.objects.filter(key=key).first():
        if reply.fingerprint != fingerprint:
            raise Invalid("This key was used for another request.", code="key-reused", field=HEADER)
        headers = {"Content-Type": reply.content_type, "Idempotent-Replayed": "true"}
        return HttpResponse(reply.body, status=reply.status, headers=headers)

    response = work()
    if isinstance(response, HttpResponse) and response.status_code < 400:
        Reply.objects.create(
            key=key,
            fingerprint=fingerprint,
            status=response.status_code,
            content_type=response["Content-Type"],
            body=response.content,
        )
    return response


def _digest(*words: str, body: bytes = b"") -> str:
    return hashlib.sha256(ascii(words).encode() + body).hexdigest()
