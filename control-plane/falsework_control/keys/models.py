from django.db import models

from falsework_control.frame.records import Record


class VolumeKey(Record):
    """The AES-256-XTS key of one disk."""

    owner = models.UUIDField(db_index=True)
    """The deployment on that disk."""
    wrapped = models.TextField()
    master = models.TextField(db_index=True)
    """Names the master key, or the version of it, that opens `wrapped`."""
