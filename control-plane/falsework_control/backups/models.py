from django.db import models


class Backup(models.Model):
    """Made before the dump, so a restored database has it as not `dumped` until made safe."""

    id = models.UUIDField(primary_key=True)
    began_at = models.DateTimeField()
    dumped = models.BooleanField(default=False)
    finished = models.BooleanField(default=False)
