from django.db import models
from django.utils import timezone


class Wakeup(models.Model):
    """A promise that a resource's reconciler runs once `due_at` has come.

    A nudge always adds a row, so that requests never wait for one another here.
    """

    kind = models.CharField(max_length=100)
    resource_id = models.UUIDField(db_index=True)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    failures = models.PositiveIntegerField(default=0)
