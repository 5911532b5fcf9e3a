from django.db import models
from django.utils import timezone

from falsework_control.frame import logs
from falsework_control.frame.encryption import EncryptedBytesField


class Wakeup(models.Model):
    """A promise that a resource's reconciler runs once `due_at` has come.

    A nudge always adds a row, so that requests never wait for one another here.
    """

    kind = models.CharField(max_length=100)
    resource_id = models.UUIDField(db_index=True)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    failures = models.PositiveIntegerField(default=0)
    request_id = models.TextField(default=logs.request_id)
    is_nudge = models.BooleanField(default=False)


class Reply(models.Model):
    """What a request with an idempotency key was answered, in case it comes again."""

    key = models.CharField(max_length=64, primary_key=True)
    fingerprint = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField()
    content_type = models.TextField()
    body = EncryptedBytesField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
