from django.http import HttpRequest, HttpResponse
from django.urls import path

from falsework_control.frame.problems import NotFound
from falsework_control.server.api import agent_api, api

urlpatterns = [
    path("api/v1/", api.urls),
    path("agent/v1/", agent_api.urls),
]


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    return NotFound("There is no such route.", code="no-route").response()
