"""The routes that tell anyone how the service is."""

from importlib.metadata import version
from typing import Any, Literal

from django.db import ProgrammingError
from django.http import HttpRequest, HttpResponse
from ninja import Field, Schema

from falsework_control.accounts.routing import Router, policy, replies
from falsework_control.frame import broker
from falsework_control.frame.models import Wakeup
from falsework_control.frame.problems import Unavailable
from falsework_control.server import metrics

router = Router(tags=["status"])


class HealthOut(Schema):
    status: Literal["ok"] = "ok"


class ReadinessOut(HealthOut):
    redis: bool = Field(description="Without Redis, work starts up to a second later.")


class ServiceVersionOut(Schema):
    version: str
    api: Literal["v1"] = "v1"


@router.get("/health", response=HealthOut)
@policy(public=True, counted=False)
def show_health(request: HttpRequest) -> HealthOut:
    """The process is alive."""
    return HealthOut()


@router.get("/ready", response=ReadinessOut)
@policy(public=True, counted=False)
def show_readiness(request: HttpRequest) -> ReadinessOut:
    """The database answers, and has its tables."""
    try:
        Wakeup.objects.exists()
    except ProgrammingError:
        raise Unavailable("The database is empty; run `falsework-manage migrate`.") from None
    return ReadinessOut(redis=bool(broker.attempt(lambda redis: redis.ping())))


@router.get("/version", response=ServiceVersionOut)
@policy(public=True)
def show_version(request: HttpRequest) -> ServiceVersionOut:
    return ServiceVersionOut(version=version("falsework-control"))


@router.get("/metrics", openapi_extra=replies("text/plain"))
@policy(public=True)
def show_metrics(request: HttpRequest) -> HttpResponse:
    """In Prometheus's text format."""
    return HttpResponse(metrics.exposition(), "text/plain; version=0.0.4; charset=utf-8")


@router.get("/openapi.json", response=dict[str, Any])
@policy(public=True)
def show_spec(request: HttpRequest) -> HttpResponse:
    """This document."""
    # The spec describes this module's routes too, so it cannot be imported before them.
    from falsework_control.server import spec

    return HttpResponse(spec.text(), "application/json")
