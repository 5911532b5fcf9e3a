"""Counts of instances, and their times to ready. The times come from events, which outlive them."""

import datetime as dt
from typing import Any

from django.db.models import Aggregate, Count, FloatField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, TruncDate
from django.utils import timezone
from pydantic import BaseModel, Field

from falsework_control.accounts.callers import Caller
from falsework_control.events.models import Event
from falsework_control.instances.models import IN_PHASE, NEEDS_ATTENTION, Instance
from falsework_control.instances.states import InstancePhase, InstanceState


class DeployTimesOut(BaseModel):
    """From the request to create or reinstall."""

    count: int
    median_seconds: float
    p95_seconds: float


class DeployDayOut(BaseModel):
    date: dt.date = Field(description="In UTC.")
    running: DeployTimesOut | None = Field(description="Until the OS was started.")
    bare_metal: DeployTimesOut | None


class InstanceStatisticsOut(BaseModel):
    total: int
    attention: int = Field(description="Those that have failed or carry a warning.")
    states: dict[str, int]
    phases: dict[str, int]
    days: list[DeployDayOut] = Field(description="Every day, oldest first.")


class _Percentile(Aggregate):
    template = "percentile_disc(%(fraction)s) WITHIN GROUP (ORDER BY %(expressions)s)"
    name = "Percentile"


def gather(caller: Caller, days: int) -> InstanceStatisticsOut:
    counts = caller.visible(Instance).aggregate(
        total=Count("id"),
        attention=Count("id", filter=NEEDS_ATTENTION),
        **{phase.value: Count("id", filter=rows) for phase, rows in IN_PHASE.items()},
    )
    by_state = caller.visible(Instance).values_list("state").annotate(Count("id")).order_by()
    today = timezone.now().date()
    dates = [today - dt.timedelta(days=back) for back in reversed(range(days))]
    running, bare_metal = (_times(caller, verb, dates[0]) for verb in ("running", "bare-metal"))
    return InstanceStatisticsOut(
        total=counts["total"],
        attention=counts["attention"],
        states=dict.fromkeys(InstanceState.values, 0) | dict(by_state),
        phases={phase: counts[phase] for phase in InstancePhase.values},
        days=[
            DeployDayOut(date=date, running=running.get(date), bare_metal=bare_metal.get(date))
            for date in dates
        ],
    )


def _times(caller: Caller, verb: str, first: dt.date) -> dict[dt.date, DeployTimesOut]:
    events = caller.visible(Event).filter(
        type=f"instance.{verb}",
        created_at__gte=dt.datetime.combine(first, dt.time(), dt.UTC),
        data__has_key="seconds",
    )
    seconds = Cast(KT("data__seconds"), FloatField())
    rows: Any = events.values(date=TruncDate("created_at")).annotate(
        count=Count("id"),
        median_seconds=_Percentile(seconds, fraction=0.5),
        p95_seconds=_Percentile(seconds, fraction=0.95),
    )
    return {row["date"]: DeployTimesOut.model_validate(row) for row in rows}
