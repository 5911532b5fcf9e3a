from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.urls import URLPattern, URLResolver, path, re_path
from ninja import NinjaAPI

from falsework_control.frame.problems import MethodNotAllowed, NotFound
from falsework_control.server import console
from falsework_control.server.api import agent_api, api, guest_api

PREFIX = "/api/v1/"


def _explaining(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Django Ninja refuses a method in plain text."""

    def serve(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        response = view(request, **arguments)
        if isinstance(response, HttpResponseNotAllowed):
            allowed = ", ".join(sorted(response["Allow"].split(", ")))
            response = MethodNotAllowed(f"This route takes {allowed}.").response()
            response["Allow"] = allowed
        return response

    return serve


def _mount(prefix: str, routes: NinjaAPI) -> URLResolver:
    patterns, application, namespace = routes.urls
    served = [one for one in patterns if isinstance(one, URLPattern) and one.name != "api-root"]
    for pattern in served:
        pattern.callback = _explaining(pattern.callback)
    return path(prefix.removeprefix("/"), (served, application, namespace))


urlpatterns = [
    _mount(PREFIX, api),
    _mount("/agent/v1/", agent_api),
    _mount("/guest/v1/", guest_api),
    re_path(r"^assets/(?P<name>\w[\w.-]{0,99})$", console.asset),
    re_path(r"^(?!api/|agent/|guest/|assets/)", console.page),
]


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    return NotFound("There is no such route.", code="no-route").response()
