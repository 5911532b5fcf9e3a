import csv
import io
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, F, FloatField, Func, Q, QuerySet, Sum, Value
from django.db.models.functions import Greatest, Least
from django.http import StreamingHttpResponse
from django.utils import timezone
from ninja import Field, Query, Schema

from falsework_control.accounts.callers import Request
from falsework_control.accounts.models import UsageRecord
from falsework_control.accounts.routing import Router, replies
from falsework_control.accounts.schemas import UsageReportOut
from falsework_control.frame.problems import Invalid
from falsework_control.frame.schemas import Moment

router = Router(tags=["usage"])

CSV_COLUMNS = {
    "project": "project_name",
    "project_id": "project_id",
    "resource_type": "resource_type",
    "resource": "resource_name",
    "resource_id": "resource_id",
    "item": "item",
    "quantity": "quantity",
    "from": "first",
    "to": "last",
    "unit_hours": "unit_hours",
}


class Period(Schema):
    since: Moment | None = Field(None, description="By default, the start of `until`'s month.")
    until: Moment | None = Field(None, description="Not included. By default, now.")

    def bounds(self) -> tuple[datetime, datetime]:
        until = self.until or timezone.now()
        within = until - timedelta(microseconds=1)
        since = self.since or within.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        if since >= until:
            raise Invalid("The period must begin before it ends.", field="since")
        return since, until


def _spans(request: Request, since: datetime, until: datetime) -> QuerySet[Any]:
    """The spans that touch the period, cut to it. What is still held counts until now."""
    until = min(until, timezone.now())
    touching = Q(started_at__lt=until) & (Q(ended_at=None) | Q(ended_at__gt=since))
    spans = request.caller.visible(UsageRecord).filter(touching)
    hours = Func(
        F("last") - F("first"),
        template="EXTRACT(EPOCH FROM %(expressions)s) / 3600",
        output_field=FloatField(),
    )
    # PostgreSQL's LEAST passes over a null.
    cut = spans.annotate(
        first=Greatest("started_at", Value(since)), last=Least("ended_at", Value(until))
    )
    return cut.filter(first__lte=F("last")).annotate(unit_hours=F("quantity") * hours)


@router.get("/usage", response=UsageReportOut)
def show_usage(request: Request, period: Query[Period]) -> dict[str, Any]:
    """Totals by project and item."""
    since, until = period.bounds()
    keys = ("project_name", "project_id", "resource_type", "item")
    groups = _spans(request, since, until).values(*keys).order_by(*keys)
    sums = groups.annotate(resources=Count("resource_id", distinct=True), sum=Sum("unit_hours"))
    totals = [
        {**row, "project": row["project_name"], "unit_hours": round(row["sum"], 6)} for row in sums
    ]
    return {"since": since, "until": until, "totals": totals}


@router.get("/usage/export", openapi_extra=replies("text/csv"))
def export_usage(request: Request, period: Query[Period]) -> StreamingHttpResponse:
    """One CSV row for each span during which a project held a resource."""
    spans = _spans(request, *period.bounds()).order_by("project_name", "started_at", "id")
    return StreamingHttpResponse(
        _csv(spans.values_list(*CSV_COLUMNS.values())),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="usage.csv"'},
    )


def _csv(rows: QuerySet[Any]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(CSV_COLUMNS)
    for row in rows.iterator():
        writer.writerow(map(_cell, row))
        if buffer.tell() > 1 << 16:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _cell(value: object) -> object:
    match value:
        case datetime():
            return value.strftime("%Y-%m-%dT%H:%M:%SZ")
        case float():
            return f"{value:.6f}".rstrip("0").rstrip(".")
        # A spreadsheet would run these as formulas.
        case str() if value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"
    return value
