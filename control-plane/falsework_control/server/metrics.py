"""Prometheus metrics. Anyone may read them, so they count things and name none."""

import os
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db import Error
from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from falsework_control.frame.models import Wakeup
from falsework_control.frame.records import Record

_REQUESTS = Counter("falsework_requests", "API requests.", ["operation", "status"], registry=None)
_SECONDS = Histogram(
    "falsework_request_seconds",
    "Time until an API response begins.",
    ["operation"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
    registry=None,
)


def observe(operation: str, status: int, seconds: float) -> None:
    _REQUESTS.labels(operation, status).inc()
    _SECONDS.labels(operation).observe(seconds)


class _Database(Collector):
    def collect(self) -> Iterator[Metric]:
        try:
            gauges = [_resources(), *_reconcilers()]
        except Error:
            gauges = []
        yield GaugeMetricFamily("falsework_database_up", "PostgreSQL answers.", bool(gauges))
        yield from gauges


def _resources() -> Metric:
    gauge = GaugeMetricFamily("falsework_resources", "Resources.", labels=["type", "state"])
    for model in apps.get_models():
        if issubclass(model, Record) and any(f.name == "state" for f in model._meta.fields):
            rows: QuerySet[Any] = model._default_manager.order_by()
            counts = rows.values_list("state").annotate(Count("id"))
            for state, count in counts:
                gauge.add_metric([model.noun(), state], count)
    return gauge


def _reconcilers() -> list[Metric]:
    now = timezone.now()
    oldest = Wakeup.objects.filter(due_at__lte=now).aggregate(at=Min("due_at"))["at"] or now
    return [
        GaugeMetricFamily(
            "falsework_reconcile_lag_seconds",
            "How long the oldest step that is due has been waiting or running.",
            (now - oldest).total_seconds(),
        ),
        GaugeMetricFamily(
            "falsework_reconcile_failing",
            "Resources whose last step raised an error.",
            Wakeup.objects.filter(failures__gt=0).count(),
        ),
    ]


def exposition() -> bytes:
    registry = CollectorRegistry()
    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
    else:
        registry.register(_REQUESTS)
        registry.register(_SECONDS)
    registry.register(_Database())
    return generate_latest(registry)
