"""What happens around every route of the public API, whoever wrote the route."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.db import Error, connection, transaction
from django.http import HttpResponseBase, StreamingHttpResponse
from ninja.operation import Operation

from falsework_control.accounts import credentials
from falsework_control.accounts.callers import Request, actor
from falsework_control.accounts.models import Project
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import policy_of
from falsework_control.events import audit
from falsework_control.frame import logs
from falsework_control.frame.streams import piecewise
from falsework_control.server import etags, failures, idempotency, limits, metrics

log = logging.getLogger(__name__)

ROUTES: dict[tuple[str, str], "Route"] = {}
"""Every route, by its method and its path as the spec writes it."""


class Route:
    """Stands in for a Django Ninja operation's `run`."""

    def __init__(self, run: Any) -> None:
        operation: Operation = run.__self__
        self.operation = operation
        self._run: Callable[..., HttpResponseBase] = run
        (self.method,) = operation.methods
        self.path = operation.path
        self.name = operation.view_func.__name__
        self.policy = policy_of(operation.view_func)
        self._parameters = {"project"}
        for model in operation.models:
            if model.__ninja_param_source__ == "query":
                self._parameters.update(model.__ninja_flatten_map__)
        ROUTES[self.method, self.path] = self

    def __call__(self, request: Request, **path: Any) -> HttpResponseBase:
        with logs.on_behalf_of(logs.id_for(request.headers.get(logs.HEADER, ""))):
            response = self._serve(request, path)
            response[logs.HEADER] = logs.request_id()
            return response

    def _serve(self, request: Request, path: dict[str, Any]) -> HttpResponseBase:
        started = time.monotonic()
        try:
            self._admit(request, path)
            response = self._respond(request, path)
        except Exception as error:
            response = failures.respond(request, error)
        finally:
            actor.set("")
        if self.method != "GET" and response.status_code >= 400:
            self._audit_refusal(request, response)
        self._note(request, response.status_code, time.monotonic() - started)
        return _finished(request, etags.tagged(request, response))

    def _note(self, request: Request, status: int, seconds: float) -> None:
        metrics.observe(self.name, status, seconds)
        user = request.caller.user.name if hasattr(request, "caller") else None
        facts = {
            "operation": self.name,
            "status": status,
            "seconds": round(seconds, 3),
            "user": user,
        }
        level = logging.DEBUG if self.method == "GET" and status < 500 else logging.INFO
        line = "%s by %s: %d in %.3f s"
        log.log(level, line, self.name, user or "anyone", status, seconds, extra={"facts": facts})

    def _admit(self, request: Request, path: dict[str, Any]) -> None:
        if not self.policy.public:
            caller = request.caller = credentials.authenticate(request)
            actor.set(caller.user.name)
            limits.check_rate(caller)
            caller.admit(self.policy.role or Role.OPERATOR, writing=self.method != "GET")
            limits.check_parameters(request, self._parameters)
        elif self.policy.counted:
            limits.check_public_rate(request)
        length = request.headers.get("Content-Length", "")
        limits.check_size(int(length) if length.isdecimal() else 0, self.policy.max_body_bytes)
        for name, value in (*path.items(), *request.GET.lists()):
            limits.check_storable(value, (name,))
        if not self.policy.public and (project := request.GET.get("project")):
            caller.chosen_project = caller.refer(Project, project, "project")

    def _respond(self, request: Request, path: dict[str, Any]) -> HttpResponseBase:
        if self.method == "GET" or self.policy.public:
            return self._run(request, **path)
        with transaction.atomic() if self.policy.atomic else nullcontext():
            write = partial(self._write, request, path)
            response = idempotency.once(request, write) if self.policy.replayed else write()
            if self.policy.atomic and response.status_code >= 400:
                transaction.set_rollback(True)
            return response

    def _write(self, request: Request, path: dict[str, Any]) -> HttpResponseBase:
        if expected := request.headers.get("If-Match"):
            # The GET runs as part of this write, so what it finds stays locked until the end.
            reader = ROUTES.get(("GET", self.path))
            current = reader._run(request, **path) if reader else None
            if current and current.status_code >= 400:
                return current
            etags.require_match(expected, current)
        response = self._run(request, **path)
        if self.policy.audited and response.status_code < 400:
            audit.record_request(request, self.name, response)
        return response

    def _audit_refusal(self, request: Request, response: HttpResponseBase) -> None:
        if hasattr(request, "caller") and response.status_code not in (429, 503):
            try:
                audit.record_request(request, self.name, response)
            except Error as error:
                failures.explain(error)


def _finished(request: Request, response: HttpResponseBase) -> HttpResponseBase:
    response.setdefault("Cache-Control", "no-store")
    response["X-Content-Type-Options"] = "nosniff"
    if isinstance(response, StreamingHttpResponse) and isinstance(request, ASGIRequest):
        # A long download must not keep a connection from the pool.
        connection.close()
        if not response.is_async:
            response.streaming_content = piecewise(response)
    return response
