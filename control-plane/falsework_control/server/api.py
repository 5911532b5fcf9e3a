"""The public API, the agents' own, and the guests'."""

import hmac
from typing import Any

from django.conf import settings
from django.http import Http404, HttpRequest
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.operation import Operation

from falsework_control.frame.problems import Unauthenticated
from falsework_control.hosts import joining
from falsework_control.server import failures
from falsework_control.server.limits import StrictJson
from falsework_control.server.manners import Route
from falsework_control.views.models import FileHost

ROUTERS = [
    "falsework_control.server.status.router",
    "falsework_control.accounts.api.sign_in.router",
    "falsework_control.accounts.api.projects.router",
    "falsework_control.accounts.api.users.router",
    "falsework_control.accounts.api.tokens.router",
    "falsework_control.accounts.api.ssh_keys.router",
    "falsework_control.accounts.api.usage.router",
    "falsework_control.events.api.events.router",
    "falsework_control.events.api.webhooks.router",
    "falsework_control.images.api.router",
    "falsework_control.images.files.router",
    "falsework_control.branches.api.branches.router",
    "falsework_control.branches.api.files.router",
    "falsework_control.branches.api.acls.router",
    "falsework_control.branches.api.imports.router",
    "falsework_control.views.api.views.router",
    "falsework_control.views.api.mounts.router",
    "falsework_control.views.api.hosts.router",
    "falsework_control.nodes.api.router",
    "falsework_control.nodes.statistics.router",
    "falsework_control.keys.api.router",
    "falsework_control.trust.api.router",
    "falsework_control.networks.api.router",
    "falsework_control.hosts.api.router",
    "falsework_control.services.api.services.router",
    "falsework_control.services.api.policies.router",
    "falsework_control.instances.api.router",
    "falsework_control.instances.vms.api.router",
    "falsework_control.instances.vms.installing.router",
    "falsework_control.instances.adoption.router",
    "falsework_control.instances.encryption.api.router",
    "falsework_control.instances.flavors_api.router",
    "falsework_control.instances.image_search.router",
    "falsework_control.rollouts.api.router",
    "falsework_control.serial.api.router",
    "falsework_control.server.scrub.router",
    "falsework_control.server.doctor.api.router",
]
AGENT_ROUTERS = [
    "falsework_control.nodes.agent_api.router",
    "falsework_control.instances.diskless.agent_api.router",
    "falsework_control.views.api.agent.router",
    "falsework_control.instances.vms.agent_api.router",
    "falsework_control.server.doctor.provisioning.router",
]


class Api(NinjaAPI):
    def __init__(self, routers: list[str], **options: Any) -> None:
        super().__init__(docs_url=None, openapi_url=None, parser=StrictJson(), **options)
        for kind in (Exception, Http404, HttpError, ValidationError):
            self.add_exception_handler(kind, failures.respond)
        for router in routers:
            self.add_router("", router)

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__


def _agent(request: HttpRequest) -> bool:
    sent = request.headers.get("Authorization", "").encode(errors="replace")
    if settings.AGENT_TOKEN and hmac.compare_digest(
        sent, f"Bearer {settings.AGENT_TOKEN}".encode()
    ):
        return True
    # A host manager on a VM host has a token of its own, which opens its own sync and no more.
    route = request.resolver_match
    if route and route.url_name == "sync_file_host":
        own = FileHost.objects.filter(name=route.kwargs["name"].replace("\0", ""))
        if own.filter(token_sha256=joining.presented(request)).exists():
            return True
    raise Unauthenticated("This API takes the agents' token.")


api = Api(ROUTERS, title="Falsework", version="1", urls_namespace="api")
api.add_decorator(Route, mode="view")

agent_api = Api(AGENT_ROUTERS, auth=_agent, urls_namespace="agent")

guest_api = Api(["falsework_control.instances.readiness.router"], urls_namespace="guest")
