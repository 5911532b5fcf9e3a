"""What happens around every route of the public API."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.db import transaction
from django.http import HttpResponseBase, StreamingHttpResponse

from falsework_control.accounts import credentials
from falsework_control.accounts.callers import Request, actor
from falsework_control.accounts.models import Project
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import policy_of
from falsework_control.frame.streams import piecewise
from falsework_control.server import failures


def with_manners(run: Any) -> Callable[..., HttpResponseBase]:
    policy = policy_of(run.__self__.view_func)

    def serve(request: Request, **path: Any) -> HttpResponseBase:
        writing = request.method != "GET"
        try:
            if not policy.public:
                caller = request.caller = credentials.authenticate(request)
                actor.set(caller.user.name)
                caller.writing = writing
                caller.admit(policy.role or Role.OPERATOR)
                if project := request.GET.get("project"):
                    caller.chosen_project = caller.refer(Project, project, "project")
            atomic = writing and policy.atomic
            with transaction.atomic() if atomic else nullcontext():
                response: HttpResponseBase = run(request, **path)
                if atomic and response.status_code >= 400:
                    transaction.set_rollback(True)
        except Exception as error:
            return failures.respond(request, error)
        finally:
            actor.set("")
        streams = isinstance(response, StreamingHttpResponse) and not response.is_async
        if streams and isinstance(request, ASGIRequest):
            response.streaming_content = piecewise(response.streaming_content)  # type: ignore
        return response

    return serve
