from collections.abc import Collection
from uuid import UUID

from django.db import models
from django.db.models import Q

from falsework_control.accounts.models import Project
from falsework_control.frame import logs
from falsework_control.frame.encryption import EncryptedTextField
from falsework_control.frame.records import Record
from falsework_control.frame.schemas import NAME_LENGTH


class Trace(Record):
    """Refers to its resource and project by value, because it outlives them."""

    actor = models.CharField(max_length=255, default="")
    request_id = models.TextField(default=logs.request_id)
    project_id = models.UUIDField(null=True)
    resource_name = models.CharField(max_length=255, default="")

    searched_column = "resource_name"

    class Meta:
        abstract = True
        indexes = [models.Index(fields=["project_id", "created_at"])]

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q(project_id__in=projects)


class Event(Trace):
    position = models.BigIntegerField(null=True, unique=True)
    """Its place in the stream, given once it has committed (see `stream`)."""
    type = models.CharField(max_length=100)
    message = models.TextField()
    data = models.JSONField(default=dict)
    resource_type = models.CharField(max_length=63)
    resource_id = models.UUIDField(db_index=True)


class StreamExtent(models.Model):
    """One row: the stream holds the positions after `pruned`, up to `head`."""

    pruned = models.BigIntegerField(default=0)
    head = models.BigIntegerField(default=0)


class AuditEntry(Trace):
    operation = models.CharField(max_length=100)
    method = models.CharField(max_length=10)
    path = models.TextField()
    fields = models.JSONField(default=list)
    status = models.PositiveSmallIntegerField()
    code = models.CharField(max_length=100, default="")
    token_id = models.UUIDField(null=True)
    address = models.CharField(max_length=100, default="")
    resource_id = models.UUIDField(null=True, db_index=True)


class Webhook(Record):
    """Follows its project's events in order. An operator's, with no project, follows them all."""

    name = models.CharField(max_length=NAME_LENGTH)
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="+")
    url = EncryptedTextField()
    secret = EncryptedTextField()
    types = models.JSONField(default=list)
    enabled = models.BooleanField(default=True)
    position = models.BigIntegerField()
    """Everything up to here has been delivered."""
    failures = models.PositiveIntegerField(default=0)
    last_error = models.TextField(default="")
    delivered_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name", "project"], nulls_distinct=False, name="events_webhook_name"
            )
        ]

    @classmethod
    def visible_to(cls, projects: Collection[UUID]) -> Q:
        return Q(project__in=projects)
