from collections.abc import Collection
from uuid import UUID

from django.db import models
from django.db.models import Q

from falsework_control.frame.records import Record


class Event(Record):
    """Refers to its resource and project by value, because it outlives them."""

    position = models.BigIntegerField(null=True, unique=True)
    type = models.CharField(max_length=100)
    message = models.TextField()
    data = models.JSONField(default=dict)
    actor = models.CharField(max_length=255, default="")
    project_id = models.UUIDField(null=True)
    resource_type = models.CharField(max_length=63)
    resource_id = models.UUIDField(db_index=True)
    resource_name = models.CharField(max_length=255)

    searched_column = "resource_name"

    class Meta:
        indexes = [models.Index(fields=["project_id", "created_at"])]

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q(project_id__in=projects)
