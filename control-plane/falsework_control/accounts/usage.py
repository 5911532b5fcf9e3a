"""Metering. Apps say when a project begins and ceases to hold something; both may be repeated."""

from django.db import transaction
from django.utils import timezone

from falsework_control.accounts.models import ProjectRecord, UsageRecord
from falsework_control.frame.records import Record


@transaction.atomic(savepoint=False)
def start(resource: ProjectRecord, item: str, quantity: float = 1) -> None:
    """`item` is what a price list would name, such as a flavor. A change begins a new span."""
    now = timezone.now()
    running = UsageRecord.objects.filter(resource_id=resource.id, ended_at=None)
    running.exclude(item=item, quantity=quantity).update(ended_at=now)
    span = UsageRecord(
        project_id=resource.project_id,
        project_name=resource.project.name,
        resource_type=resource.noun(),
        resource_id=resource.id,
        resource_name=str(resource),
        item=item,
        quantity=quantity,
        started_at=now,
    )
    UsageRecord.objects.bulk_create([span], ignore_conflicts=True)


def stop(resource: Record) -> None:
    running = UsageRecord.objects.filter(resource_id=resource.id, ended_at=None)
    running.update(ended_at=timezone.now())
